// What the timeline plots, and how each plot is painted.

import { data } from "./data.js";
import { fact, swatch } from "./dom.js";
import { estimate, percent, quantity } from "./format.js";
import { Estimates } from "./sums.js";

/** @import { Slices, Stall, Timeline } from "./data.js" */
/** @typedef {Slices & {startUs: number, us: number, x: number, width: number}} Column A few slices, drawn as one. */
/** @typedef {{pen: CanvasRenderingContext2D, top: number, height: number, colour: (name: string) => string, x: (us: number) => number}} Band */

/**
 * @typedef {object} Track
 * @property {string} name
 * @property {number} height
 * @property {(band: Band, columns: Column[]) => string} paint Gives the figure at the top of its scale.
 * @property {(column: Column) => HTMLElement[]} describe
 */

/** @type {Record<string, string>} */
const STATE_COLOURS = {
  compiled: "trace",
  interpreted: "lua",
  "fast builtins": "builtin",
  C: "native",
  GC: "collector",
  "JIT compiler": "compiler",
  "trace exits": "exit",
};

/** @param {string} state */
export function stateColour(state) {
  return `${STATE_COLOURS[state] ?? "other"}-plot`;
}

/** @param {number[]} series @param {Slices} slices */
function sumOver(series, { from, to }) {
  return series.slice(from, to).reduce((sum, value) => sum + value, 0);
}

/**
 * Paints rates on top of each other, and gives the top of their scale, per microsecond.
 * @param {Band} band
 * @param {Column[]} columns
 * @param {{colour: string, series: number[]}[]} layers
 */
function paintRates({ pen, top, height, colour }, columns, layers) {
  const rates = columns.map((column) => layers.map(({ series }) => sumOver(series, column) / column.us));
  // A column at either end can be so short that one sample makes any rate.
  const longest = Math.max(...columns.map(({ us }) => us));
  const full = rates.filter((_, index) => columns[index].us > longest / 2);
  const most = Math.max(...full.map((parts) => parts.reduce((sum, rate) => sum + rate, 0)));
  columns.forEach(({ x, width }, index) => {
    let y = top + height;
    layers.forEach((layer, number) => {
      const tall = Math.min(y - top, most && (rates[index][number] / most) * height);
      pen.fillStyle = colour(layer.colour);
      pen.fillRect(x, (y -= tall), width, tall);
    });
  });
  return most;
}

/** @param {Timeline} timeline @returns {Track} */
function cpuTrack({ states }) {
  const layers = states.map(({ name, us }) => ({ colour: stateColour(name), series: us }));
  return {
    name: "CPU",
    height: 50,
    paint: (band, columns) => `${Math.round(100 * paintRates(band, columns, layers))}%`,
    describe(column) {
      const spent = states.map(({ us }) => sumOver(us, column));
      const all = spent.reduce((sum, us) => sum + us, 0);
      const parts = states.flatMap(({ name }, index) => {
        if (!spent[index]) return [];
        return [fact("", swatch(stateColour(name)), `${name} ${percent(spent[index], all)}`)];
      });
      return [fact("CPU", `about ${quantity(all, "microseconds")}`), ...parts];
    },
  };
}

/** @param {string} name @param {(number | null)[]} sizes @returns {Track} */
function sizeTrack(name, sizes) {
  const largest = (/** @type {Slices} */ { from, to }) => Math.max(-1, ...sizes.slice(from, to).map((bytes) => bytes ?? -1));
  return {
    name,
    height: 40,
    paint({ pen, top, height, colour }, columns) {
      const most = Math.max(1, ...columns.map(largest));
      pen.fillStyle = colour("heap-area");
      pen.strokeStyle = colour("heap");
      pen.beginPath();
      let penX = -1;
      for (const column of columns.filter((column) => largest(column) >= 0)) {
        const y = top + height * (1 - largest(column) / most);
        pen.fillRect(column.x, y, column.width, top + height - y);
        if (column.x === penX) pen.lineTo(column.x, y);
        else pen.moveTo(column.x, y);
        pen.lineTo((penX = column.x + column.width), y);
      }
      pen.stroke();
      return quantity(most, "bytes");
    },
    describe: (column) => (largest(column) < 0 ? [] : [fact(name, `up to ${quantity(largest(column), "bytes")}`)]),
  };
}

/** @param {Timeline} timeline @returns {Track} */
function collectionTrack({ collections, slices }) {
  return {
    name: "Collections",
    height: 12,
    paint({ pen, top, height, colour }, columns) {
      const most = Math.max(...columns.map((column) => sumOver(collections, column)));
      pen.fillStyle = colour("collector-plot");
      for (const column of columns) {
        const count = sumOver(collections, column);
        const tall = height * (0.4 + (0.6 * count) / most);
        if (count) pen.fillRect(column.x, top + height - tall, Math.min(column.width, 2), tall);
      }
      return quantity(sumOver(collections, { from: 0, to: slices }), "blocks");
    },
    describe: (column) => [fact("Collections", quantity(sumOver(collections, column), "blocks"))],
  };
}

/** @param {Timeline} timeline @param {import("./data.js").Metric} allocated @returns {Track} */
function allocationTrack({ slices }, allocated) {
  const bytes = new Estimates(slices);
  allocated.slice.forEach((slice, cell) => {
    bytes.values[slice] += allocated.value[cell];
    bytes.variances[slice] += (allocated.deviation[cell] ?? 0) ** 2;
  });
  const [series, variances] = [[...bytes.values], [...bytes.variances]];
  const layers = [{ colour: "allocation", series }];
  return {
    name: "Allocation",
    height: 32,
    paint: (band, columns) => `${quantity(1e6 * paintRates(band, columns, layers), "bytes")}/s`,
    describe(column) {
      const figure = { value: sumOver(series, column), variance: sumOver(variances, column) };
      return [fact("Allocated", `${estimate(figure, "bytes")} (${quantity((1e6 * figure.value) / column.us, "bytes")}/s)`)];
    },
  };
}

/** @param {Timeline} timeline @returns {Track} */
function waitingTrack({ waitingUs }) {
  const layers = [{ colour: "native-plot", series: waitingUs }];
  const shown = (/** @type {number} */ count) => count.toFixed(count < 10 ? 1 : 0);
  return {
    name: "Waiting",
    height: 32,
    paint: (band, columns) => shown(paintRates(band, columns, layers)),
    describe: (column) => [fact("Waiting", `${shown(sumOver(waitingUs, column) / column.us)} at once, on average`)],
  };
}

/** @type {Record<string, string>} */
const STALL_COLOURS = { computed: "lua", blocked: "native", collected: "collector" };

/** The longest stall that touches a column. @param {Stall[]} stalls @param {Column} column @returns {Stall | undefined} */
export function stallIn(stalls, { startUs, us }) {
  const touching = stalls.filter((stall) => stall.startUs < startUs + us && startUs < stall.startUs + stall.durationUs);
  return touching.sort((a, b) => b.durationUs - a.durationUs)[0];
}

/** @param {Timeline} timeline @returns {Track} */
function stallTrack({ stalls }) {
  return {
    name: "Stalls",
    height: 12,
    paint({ pen, top, height, colour, x }) {
      for (const { startUs, durationUs, kind } of stalls) {
        pen.fillStyle = colour(`${STALL_COLOURS[kind] ?? "other"}-plot`);
        pen.fillRect(x(startUs), top, Math.max(2, x(startUs + durationUs) - x(startUs)), height);
      }
      return quantity(stalls.length, "blocks");
    },
    describe(column) {
      const stall = stallIn(stalls, column);
      if (!stall) return [];
      const place = [stall.frame, stall.labels].filter(Boolean).map((text) => fact("", text));
      return [fact("Stall", `${quantity(stall.durationUs, "microseconds")}, ${stall.kind}; a click selects it`), ...place];
    },
  };
}

/** The tracks that the capture has figures for. @param {Timeline} timeline */
export function tracksOf(timeline) {
  const allocated = data.metrics.find((metric) => metric.name === "alloc-bytes");
  const tracks = [];
  if (timeline.states.length) tracks.push(cpuTrack(timeline));
  if (timeline.waitingUs.length) tracks.push(waitingTrack(timeline));
  if (timeline.stalls.length) tracks.push(stallTrack(timeline));
  if (allocated) tracks.push(allocationTrack(timeline, allocated));
  if (timeline.resident.length) tracks.push(sizeTrack("Resident", timeline.resident));
  if (timeline.heap.length) tracks.push(sizeTrack(timeline.heapName, timeline.heap));
  if (allocated && timeline.collections.length) tracks.push(collectionTrack(timeline));
  return tracks;
}

// The timeline: its tracks, its axis, and the choice of a range.

import { blank, byId, element, hideTip, isChord, showTip, swatch } from "./dom.js";
import { moment } from "./format.js";
import { stallIn, stateColour, tracksOf } from "./tracks.js";

/** @import { Slices, Stall, Timeline } from "./data.js" */
/** @import { Column } from "./tracks.js" */

const AXIS = 18;
const GAP = 6;
const NARROWEST_COLUMN = 4;
const TICK_SPACING = 80;
/** How far the pointer moves before a click becomes a drag. */
const DRAG = 3;
/** How many presses of an arrow key cross the timeline. */
const KEY_STEPS = 50;

export class TimelineView {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
  /** @type {Slices | null} */
  #range = null;
  /** @type {Column[]} */
  #columns = [];
  /** @type {number | null} */
  #dragStart = null;
  #timeline;
  #tracks;

  /** @param {Timeline} timeline @param {(range: Slices | null, isByKey: boolean) => void} onRange */
  constructor(timeline, onRange) {
    this.#timeline = timeline;
    this.onRange = onRange;
    this.#tracks = tracksOf(timeline).map((track) => {
      const scale = element("span", "muted");
      const label = element("div", "", element("span", "", track.name), " ", scale);
      label.style.height = `${track.height + GAP}px`;
      byId("track-names").append(label);
      return { ...track, scale };
    });
    byId("states").append(...timeline.states.map(({ name }) => element("span", "", swatch(stateColour(name)), name)));
    byId("timeline-panel").hidden = false;

    const canvas = this.#canvas;
    canvas.style.height = `${this.#tracks.reduce((sum, { height }) => sum + height + GAP, AXIS)}px`;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#dragStart = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => {
      if (this.#dragStart !== null) onRange(this.#dragged(this.#dragStart, event.offsetX) ?? this.#stallAt(event.offsetX), false);
    });
    canvas.addEventListener("lostpointercapture", () => {
      this.#dragStart = null;
      this.draw();
    });
    canvas.addEventListener("pointerleave", hideTip);
    canvas.addEventListener("keydown", (event) => this.#press(event));
  }

  /** @param {Slices | null} range */
  show(range) {
    this.#range = range;
    this.draw();
  }

  /** @param {Slices} range */
  describe({ from, to }) {
    return `${moment(this.#time(from), 1000)} to ${moment(this.#time(to), 1000)}`;
  }

  /** The first after the range, or else the first of all. */
  selectNextStall() {
    const ranges = this.#timeline.stalls.map((stall) => this.#rangeOf(stall));
    const next = ranges.find(({ from }) => from > (this.#range?.from ?? -1)) ?? ranges[0];
    if (next) this.onRange(next, true);
  }

  /** @param {Stall} stall @returns {Slices} */
  #rangeOf({ startUs, durationUs }) {
    const { slices, sliceUs, firstUs } = this.#timeline;
    const from = Math.max(0, Math.min(slices - 1, Math.floor((startUs - firstUs) / sliceUs)));
    return { from, to: Math.max(from + 1, Math.min(slices, Math.ceil((startUs + durationUs - firstUs) / sliceUs))) };
  }

  /** @param {number} offset */
  #columnAt(offset) {
    return this.#columns.find(({ x, width }) => x <= offset && offset < x + width);
  }

  /** @param {number} offset */
  #stallAt(offset) {
    const column = this.#columnAt(offset);
    const stall = column && stallIn(this.#timeline.stalls, column);
    return stall ? this.#rangeOf(stall) : null;
  }

  /** When a slice starts. @param {number} slice */
  #time(slice) {
    const { firstUs, sliceUs, startUs, endUs } = this.#timeline;
    return Math.max(startUs, Math.min(firstUs + slice * sliceUs, endUs));
  }

  /** @param {number} us */
  #x(us) {
    const { startUs, endUs } = this.#timeline;
    return Math.round(((us - startUs) / (endUs - startUs)) * this.#canvas.clientWidth);
  }

  /** @param {number} start @param {number} end @returns {Slices | null} */
  #dragged(start, end) {
    if (Math.abs(end - start) < DRAG) return null;
    const { slices, sliceUs, firstUs, startUs, endUs } = this.#timeline;
    const sliceAt = (/** @type {number} */ x) => {
      const us = startUs + (x / this.#canvas.clientWidth) * (endUs - startUs);
      return Math.max(0, Math.min(slices - 1, Math.floor((us - firstUs) / sliceUs)));
    };
    return { from: sliceAt(Math.min(start, end)), to: sliceAt(Math.max(start, end)) + 1 };
  }

  /** @param {PointerEvent} event */
  #move({ offsetX, clientX, clientY }) {
    const heading = (/** @type {Slices} */ range) => element("div", "heading", this.describe(range));
    const range = this.#dragStart === null ? null : this.#dragged(this.#dragStart, offsetX);
    const column = this.#columnAt(offsetX);
    if (range) {
      this.draw(range);
      showTip(clientX, clientY, [heading(range)]);
    } else if (column) {
      showTip(clientX, clientY, [heading(column), ...this.#tracks.flatMap((track) => track.describe(column))]);
    }
  }

  /** The arrows move the range, and with Shift its end. @param {KeyboardEvent} event */
  #press(event) {
    const direction = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
    if (!direction || isChord(event)) return;
    event.preventDefault();
    const { slices } = this.#timeline;
    const step = Math.ceil(slices / KEY_STEPS);
    if (!this.#range) return this.onRange(direction > 0 ? { from: 0, to: step } : { from: slices - step, to: slices }, true);
    const { from, to } = this.#range;
    const shift = Math.min(slices - to, Math.max(event.shiftKey ? from + 1 - to : -from, direction * step));
    this.onRange({ from: event.shiftKey ? from : from + shift, to: to + shift }, true);
  }

  /** @param {Slices | null} range */
  draw(range = this.#range) {
    const { pen, width, height, colour } = blank(this.#canvas);
    if (!width) return;
    const { slices, startUs, endUs } = this.#timeline;
    const together = Math.ceil((NARROWEST_COLUMN * slices) / width);
    this.#columns = [];
    for (let from = 0; from < slices; from += together) {
      const to = Math.min(slices, from + together);
      const [start, end] = [this.#time(from), this.#time(to)];
      this.#columns.push({ from, to, startUs: start, us: end - start, x: this.#x(start), width: this.#x(end) - this.#x(start) });
    }

    const least = ((endUs - startUs) * TICK_SPACING) / width;
    const power = 10 ** Math.floor(Math.log10(least));
    const tick = Math.max(1000, power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10));
    for (let us = Math.ceil(startUs / tick) * tick; us < endUs; us += tick) {
      const x = this.#x(us);
      pen.fillStyle = colour("line");
      pen.fillRect(x, 2, 1, height);
      pen.fillStyle = colour("muted");
      if (x + TICK_SPACING / 2 < width) pen.fillText(moment(us, tick), x + 4, AXIS / 2);
    }

    let top = AXIS;
    for (const track of this.#tracks) {
      const band = { pen, top: top + GAP - 1, height: track.height, colour, x: (/** @type {number} */ us) => this.#x(us) };
      track.scale.textContent = track.paint(band, this.#columns);
      top += track.height + GAP;
      pen.fillStyle = colour("line");
      pen.fillRect(0, top - 1, width, 1);
    }

    if (!range) return;
    const [left, right] = [range.from, range.to].map((slice) => this.#x(this.#time(slice)));
    pen.fillStyle = colour("veil");
    pen.fillRect(0, AXIS, left, height);
    pen.fillRect(right, AXIS, width, height);
    pen.strokeStyle = colour("accent");
    pen.lineWidth = 2;
    pen.strokeRect(left, AXIS, right - left, height - AXIS - 1);
  }
}

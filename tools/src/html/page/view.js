// What the user has chosen, and its form in the URL's fragment. It names things by their text, so a
// link outlives the page that it was made on. A fragment can hold anything.

import { data } from "./data.js";
import { NONE } from "./tree.js";

/** @import { Slices } from "./data.js" */
/** @import { Zoom } from "./zoom.js" */

/**
 * @typedef {object} View
 * @property {number} metric
 * @property {number} detail
 * @property {number} group A label's key, or `NONE`.
 * @property {boolean} inverted
 * @property {Zoom} zoom
 * @property {string} search
 * @property {Slices | null} range
 * @property {number} selected A frame. With `NONE`, the details follow the heaviest.
 * @property {string} sort One of `SORTS`.
 * @property {boolean} showsCalls Whether callers and callees are preferred to the source.
 */

const DETAILS = ["lua", "mixed", "all"];
const GROUPS = ["[none]", ...data.groups.keys.map(({ name }) => name)];
/** With a minus, the largest comes first. */
const SORTS = ["-self", "self", "-total", "total", "-name", "name"];
export const LONGEST_SEARCH = 500;

/** @type {View} */
export const FIRST_VIEW = {
  metric: data.metric,
  detail: data.detail,
  group: data.groups.first ?? NONE,
  inverted: false,
  zoom: { down: [], up: [] },
  search: "",
  range: null,
  selected: NONE,
  sort: SORTS[data.isSnapshot ? 2 : 0],
  showsCalls: data.isSnapshot,
};

/** @param {number} frame */
const textOf = (frame) => data.frames[frame].text;

/** @param {View} view @returns {Record<string, string[]>} */
function fieldsOf({ metric, detail, group, inverted, zoom, search, range, selected, sort, showsCalls }) {
  const { firstUs = 0, sliceUs = 0 } = data.timeline ?? {};
  const seconds = (/** @type {number} */ slice) => (firstUs + slice * sliceUs) / 1e6;
  return {
    metric: [data.metrics[metric].name],
    frames: [DETAILS[detail]],
    group: [GROUPS[group + 1]],
    invert: [String(Number(inverted))],
    range: range ? [`${seconds(range.from)}-${seconds(range.to)}`] : [],
    search: [search],
    sort: [sort],
    tab: [showsCalls ? "calls" : "source"],
    select: selected === NONE ? [] : [textOf(selected)],
    zoom: zoom.down.map(textOf),
    leaf: zoom.up.map(textOf),
  };
}

/** It leaves out what is as the page first shows it. @param {View} view */
export function fragmentOf(view) {
  const first = fieldsOf(FIRST_VIEW);
  const changed = Object.entries(fieldsOf(view)).filter(([key, values]) => values[0] !== first[key][0]);
  return String(new URLSearchParams(changed.flatMap(([key, values]) => values.map((value) => [key, value]))));
}

/** @param {string} text Two times in seconds. @returns {Slices | undefined} */
function rangeOf(text) {
  const times = /^(\d+\.?\d*)-(\d+\.?\d*)$/.exec(text);
  if (!times || !data.timeline) return undefined;
  const { firstUs, sliceUs, slices } = data.timeline;
  const [start, end] = times.slice(1).map((time) => (Math.round(Number(time) * 1e6) - firstUs) / sliceUs);
  const [from, to] = [Math.max(0, Math.floor(start)), Math.min(slices, Math.ceil(end))];
  return start < end && from < to ? { from, to } : undefined;
}

/** Also gives the fields that mean nothing on this page. @param {string} fragment */
export function viewOf(fragment) {
  const fields = new URLSearchParams(fragment);
  const frames = new Map(data.frames.map(({ text }, frame) => [text, frame]));
  const unused = new Set([...fields.keys()].filter((key) => !Object.hasOwn(fieldsOf(FIRST_VIEW), key)));

  /** @template Value @param {string} key @param {(text: string) => Value | undefined} parse */
  const read = (key, parse) => {
    const text = fields.get(key)?.trim();
    const value = text ? parse(text) : undefined;
    if (text && value === undefined) unused.add(key);
    return value;
  };
  const among = (/** @type {string[]} */ choices) => (/** @type {string} */ text) => {
    return choices.includes(text) ? choices.indexOf(text) : undefined;
  };
  const path = (/** @type {string} */ key) => {
    const wanted = fields.getAll(key).map((text) => frames.get(text) ?? NONE);
    if (!wanted.includes(NONE)) return wanted;
    unused.add(key);
    return wanted.slice(0, wanted.indexOf(NONE));
  };
  /** @type {View} */
  const view = {
    metric: read("metric", among(data.metrics.map(({ name }) => name))) ?? FIRST_VIEW.metric,
    detail: read("frames", among(DETAILS)) ?? FIRST_VIEW.detail,
    group: (read("group", among(GROUPS)) ?? FIRST_VIEW.group + 1) - 1,
    inverted: read("invert", among(["0", "1"])) === 1,
    zoom: { down: path("zoom"), up: path("leaf") },
    search: read("search", (text) => (text.length <= LONGEST_SEARCH ? text : undefined)) ?? "",
    range: read("range", rangeOf) ?? null,
    selected: read("select", (text) => (data.frames[frames.get(text) ?? NONE]?.runsItsCaller ? undefined : frames.get(text))) ?? NONE,
    sort: SORTS[read("sort", among(SORTS)) ?? NONE] ?? FIRST_VIEW.sort,
    showsCalls: Boolean(read("tab", among(["source", "calls"])) ?? FIRST_VIEW.showsCalls),
  };
  return { view, unused: [...unused] };
}

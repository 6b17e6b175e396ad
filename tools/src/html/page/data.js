// What `ljprof html` embeds in the page. Long lists come as one array a field, which parses faster.

/** @typedef {"lua" | "trace" | "builtin" | "native" | "collector" | "other"} Kind */
/** @typedef {"microseconds" | "bytes" | "blocks"} Unit */

/**
 * A function, or a marker such as `[GC]`.
 * @typedef {object} Frame
 * @property {string} text
 * @property {string} name The start of `text`, without the place.
 * @property {Kind} kind
 * @property {boolean} runsItsCaller Whether it is a trace whose weight belongs to the frame before it.
 * @property {number | null} source
 * @property {number} line The line that defines it.
 */

/**
 * A place within a frame.
 * @typedef {object} Site
 * @property {number} frame
 * @property {number | null} source
 * @property {number} line The running line, or 0.
 * @property {boolean} compiled
 * @property {number} detail The least choice of `--frames` that shows it, from 0.
 */

/**
 * Each entry of its arrays is what one stack had in one slice of time.
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} description
 * @property {Unit} unit
 * @property {"spending" | "birth" | "nothing"} slicesMean With `birth`, a live block is where it was allocated.
 * @property {number[]} stack
 * @property {number[]} slice -1 for none.
 * @property {number[]} value
 * @property {number[]} deviation Empty when the values are exact.
 */

/**
 * Each array has an entry a slice, or is empty when that was not recorded.
 * @typedef {object} Timeline
 * @property {number} slices
 * @property {number} sliceUs
 * @property {number} firstUs Where the first slice would start, were it whole.
 * @property {number} startUs
 * @property {number} endUs
 * @property {{name: string, us: number[]}[]} states
 * @property {(number | null)[]} heap
 * @property {string} heapName
 * @property {(number | null)[]} resident
 * @property {number[]} collections
 * @property {number[]} waitingUs The waits that are not idle.
 * @property {Stall[]} stalls In order of time.
 */

/** @typedef {{startUs: number, durationUs: number, kind: string, labels: string, frame: string}} Stall */

/**
 * @typedef {object} Groups
 * @property {number[]} sites One for each set of labels.
 * @property {{name: string, frames: number[]}[]} keys Each with the frame of its value in each set.
 * @property {number | null} first The key that the page opens with.
 */

/**
 * @typedef {object} Source
 * @property {string} name
 * @property {string[]} lines Empty when the text is not at hand.
 * @property {[number, number][]} functions The first and last line of each, where the text is Lua.
 * @property {string | null} note Why it is not, or why it may be wrong.
 */

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string[]} facts
 * @property {string[]} warnings
 * @property {number} detail
 * @property {boolean} isSnapshot Whether its stacks are paths of references.
 * @property {number} metric
 * @property {Frame[]} frames
 * @property {Site[]} sites
 * @property {{parent: number[], site: number[]}} stacks The first is empty, and the last is `[host]`.
 * @property {Groups} groups
 * @property {Metric[]} metrics
 * @property {Timeline | null} timeline
 * @property {Source[]} sources
 */

/** @typedef {{from: number, to: number}} Slices From `from` up to, but without, `to`. */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

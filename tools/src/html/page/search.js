// Which frames a query names, and how much of that is out of sight.

import { data } from "./data.js";
import { estimate, percent } from "./format.js";

/** @import { Sums } from "./sums.js" */

/** @param {string} query */
const isPattern = (query) => /^\/.+\/$/.test(query);

/** Whether matching could take for ever, as with `(a+)+b`. @param {string} query */
export function canStall(query) {
  return isPattern(query) && (/\)[*+{]/.test(query) || query.split(/[*+?{(]/).length > 5 || query.split(/[*+{]/).length > 3);
}

/** By frame, or nothing for an invalid pattern. @param {string} query A part of their text, or a `/pattern/`. */
export function matchesOf(query) {
  try {
    const pattern = new RegExp(isPattern(query) ? query.slice(1, -1) : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    return data.frames.map((frame) => pattern.test(frame.text));
  } catch {
    return null;
  }
}

/** @param {Sums} sums @param {boolean[]} matches @param {Uint8Array} zoomed By stack, whether the zoom holds it. */
export function describeMatches({ tree, own, unit, whole }, matches, zoomed) {
  const [shown, hidden] = [new Uint8Array(tree.size), new Uint8Array(tree.size)];
  for (let stack = 1; stack < tree.size; stack++) {
    const { frame, detail } = tree.site(stack);
    const parent = data.stacks.parent[stack];
    shown[stack] = shown[parent] | Number(matches[frame] && detail <= tree.detail);
    hidden[stack] = hidden[parent] | Number(matches[frame] && detail > tree.detail);
  }
  const weigh = (/** @type {(stack: number) => number} */ counts) => own.sum([...shown.keys()].filter(counts));
  const matched = weigh((stack) => shown[tree.nodeOf[stack]]);
  const outside = weigh((stack) => shown[tree.nodeOf[stack]] && Number(!zoomed[stack]));
  const unseen = weigh((stack) => hidden[stack]);

  let outcome = `Matched ${estimate(matched, unit)} (${percent(matched.value, whole.value)})`;
  if (!matched.value) outcome = unseen.value ? "No match in these frames" : "No match";
  if (outside.value) outcome += `, ${outside.value === matched.value ? "all" : estimate(outside, unit)} outside the zoom`;
  return unseen.value ? `${outcome}; ${estimate(unseen, unit)} in hidden frames` : outcome;
}

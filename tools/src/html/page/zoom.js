// A zoom is two paths of frames, one for each way up. A graph zooms to its own, and holds only the
// stacks of the other: so Invert shows the same stacks from their other end.

import { Box } from "./boxes.js";
import { data } from "./data.js";

/** @import { Sums } from "./sums.js" */
/** @typedef {{down: number[], up: number[]}} Zoom `down` starts at a stack's root, and `up` at its leaf. */

/**
 * The graph's root, and the box of the other graph to which it is narrowed.
 * @param {Sums} sums @param {boolean} inverted @param {number[]} otherPath
 */
export function graphOf(sums, inverted, otherPath) {
  const other = otherPath.length ? Box.root(sums, !inverted).follow(otherPath) : null;
  const scope = other?.parent ? other : null;
  return { scope, root: Box.root(scope ? sums.within(scope.stacks()) : sums, inverted) };
}

/** The sites of the heaviest stack in a box, leaf first, and where the box is among them. @param {Box} box */
function heaviestIn(box) {
  const { sums, nodes, leaves } = box;
  const held = box.stacks();
  const weights = sums.own.values.map((value, stack) => value * held[stack]);
  const chain = [];
  let stack = weights.reduce((best, weight, index) => (weight > weights[best] ? index : best), 0);
  const ours = new Set(leaves ? [nodes[leaves.indexOf(sums.tree.owner[sums.tree.nodeOf[stack]])]] : nodes);
  for (; stack && box.parent; stack = data.stacks.parent[stack]) chain.push(stack);
  // `[host]` is on no stack: it stands for the whole of one.
  const at = chain.findIndex((node) => ours.has(node));
  return { sites: chain.map((node) => sums.tree.site(node)), at: at < 0 ? chain.length - 1 : at };
}

/**
 * Gives the same zoom for each choice of frames. A box can split or vanish, so its heaviest stack leads.
 * @param {Sums} sums @param {Zoom} zoom @returns {(detail: number) => Zoom}
 */
export function zoomByDetail(sums, zoom) {
  const [down, up] = [zoom.down, zoom.up].map((path, way) => {
    return path.length ? heaviestIn(Box.root(sums, way === 1).follow(path)) : { sites: [], at: 0 };
  });
  return (detail) => {
    if (detail === sums.tree.detail) return zoom;
    const shown = (/** @type {typeof down.sites} */ sites) => sites.filter((site) => site.detail <= detail).map((site) => site.frame);
    const callers = (/** @type {number} */ count) => shown(up.sites.slice(0, count)).filter((frame) => !data.frames[frame].runsItsCaller);
    const upward = callers(up.at + 1);
    return { down: shown(down.sites.slice(down.at)).reverse(), up: upward.length ? upward : callers(Infinity).slice(0, 1) };
  };
}

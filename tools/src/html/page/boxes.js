// The boxes of the flame graph. Each is made when it is first looked at: the whole of an
// inverted tree has a box for every frame of every stack.

import { data } from "./data.js";
import { NONE } from "./tree.js";

/** @import { Sums } from "./sums.js" */

/** @param {Iterable<number>} items @param {(item: number) => number} keyOf */
function grouped(items, keyOf) {
  /** @type {Map<number, number[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}

/** The children of some nodes that have any weight, by frame. @param {Sums} sums @param {number[]} nodes */
function calleesOf({ tree, total }, nodes) {
  const callees = [];
  for (const node of nodes) {
    for (let child = tree.firstChild[node]; child; child = tree.nextSibling[child]) {
      if (total.values[child] > 0) callees.push(child);
    }
  }
  return grouped(callees, (node) => tree.frame[node]);
}

export class Box {
  /** @type {Box[] | undefined} */
  #children;

  /**
   * @param {Sums} sums
   * @param {Box | null} parent
   * @param {number[]} frames Each calls the next, and the box stands for the last.
   * @param {number[]} nodes The nodes of the tree that it merges.
   * @param {number[] | null} leaves When inverted, the leaf from which each node was reached.
   */
  constructor(sums, parent, frames, nodes, leaves) {
    this.sums = sums;
    this.parent = parent;
    this.frames = frames;
    this.frame = frames.at(-1) ?? NONE;
    this.nodes = nodes;
    this.leaves = leaves;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = leaves ? sums.self.sum(leaves) : sums.total.sum(nodes);
    /** The weight to its left. */
    this.offset = 0;

    /** The part of its total in which it ran as compiled code. */
    this.compiled = 0;
    for (let index = 0; parent && index < nodes.length; index++) {
      if (!sums.tree.site(nodes[index]).compiled) continue;
      this.compiled += leaves ? sums.self.values[leaves[index]] : sums.total.values[nodes[index]];
    }
  }

  /** @param {Sums} sums @param {boolean} inverted */
  static root(sums, inverted) {
    if (!inverted) return new Box(sums, null, [], [0], null);
    const leaves = [];
    for (let node = 1; node < sums.tree.size; node++) if (sums.self.values[node] > 0) leaves.push(node);
    return new Box(sums, null, [], leaves, leaves);
  }

  get text() {
    return this.parent ? data.frames[this.frame].text : "all";
  }

  /** Ways to name it, the longest first. */
  get labels() {
    const { name, text } = data.frames[this.frame];
    if (this.frames.length === 1) return [text, name];
    const names = this.frames.slice(0, -1).map((frame) => data.frames[frame].name);
    return [[...names, text].join(" › "), `${names[0]} › … › ${text}`, `… › ${text}`, `… › ${name}`, name];
  }

  /** The name of its colour. */
  get colour() {
    if (!this.parent) return "other";
    return this.compiled > this.total.value / 2 ? "trace" : data.frames[this.frame].kind;
  }

  /** Nothing for the root, nor for a caller in the inverted graph. */
  get self() {
    if (this.leaves) return this.depth === 1 ? this.total : null;
    return this.parent && !data.frames[this.frame].runsItsCaller ? this.sums.self.sum(this.nodes) : null;
  }

  /** The heaviest first. @returns {Box[]} */
  get children() {
    if (this.#children) return this.#children;
    const children = this.leaves ? this.#callers(this.leaves) : this.#callees();
    children.sort((a, b) => b.total.value - a.total.value || a.frame - b.frame);
    let { offset } = this;
    for (const child of children) {
      child.offset = offset;
      offset += child.total.value;
    }
    return (this.#children = children);
  }

  /** @param {number[]} leaves */
  #callers(leaves) {
    const { tree } = this.sums;
    const callers = this.parent ? this.nodes.map((node) => tree.caller(node)) : this.nodes;
    const groups = grouped(callers.keys(), (index) => tree.frame[callers[index]]);
    groups.delete(NONE);
    return Array.from(groups, ([frame, indices]) => {
      const pick = (/** @type {number[]} */ list) => indices.map((index) => list[index]);
      return new Box(this.sums, this, [frame], pick(callers), pick(leaves));
    });
  }

  /** A host's dispatch code would fill the window, so native frames that only pass a call on share a box. */
  #callees() {
    const { sums } = this;
    const isNative = (/** @type {number} */ frame) => data.frames[frame].kind === "native";
    return Array.from(calleesOf(sums, this.nodes), ([frame, nodes]) => {
      const frames = [frame];
      while (isNative(frame) && sums.self.sum(nodes).value === 0) {
        const [only, another] = calleesOf(sums, nodes);
        if (!only || another || !isNative(only[0])) break;
        frames.push(only[0]);
        nodes = only[1];
      }
      return new Box(sums, this, frames, nodes, null);
    });
  }

  /** The boxes from below the root down to this one. */
  path() {
    const path = [];
    for (let /** @type {Box} */ box = this; box.parent; box = box.parent) path.push(box);
    return path.reverse();
  }

  /** By stack, whether it passes through this box. */
  stacks() {
    const { size, parent, owner, nodeOf } = this.sums.tree;
    const isHeld = new Uint8Array(size);
    for (const node of this.leaves ?? this.nodes) isHeld[node] = 1;
    for (let node = 1; node < size; node++) isHeld[node] |= isHeld[this.leaves ? owner[node] : parent[node]];
    return isHeld.map((_, stack) => isHeld[nodeOf[stack]]);
  }

  /** From a root: the box that has as much of a path of frames as this graph does. @param {number[]} wanted */
  follow(wanted) {
    /** @type {Box} */
    let box = this;
    for (let at = 0; at < wanted.length; at += box.frames.length) {
      const agrees = (/** @type {number} */ frame, /** @type {number} */ index) => frame === (wanted[at + index] ?? frame);
      const next = box.children.find(({ frames }) => frames.every(agrees));
      if (!next) break;
      box = next;
    }
    return box;
  }
}

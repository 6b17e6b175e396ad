// The stacks with the hidden frames taken out. A node is a stack's number, and 0 is the root.
// Stacks can be thousands of frames deep, so nothing that walks them is recursive.

import { data } from "./data.js";

export const NONE = -1;

export class Tree {
  /** @param {number} detail */
  constructor(detail) {
    const { parent, site } = data.stacks;
    this.detail = detail;
    this.size = parent.length;
    /** The node that takes each stack's weight. */
    this.nodeOf = new Int32Array(this.size);
    /** Always a lower number. */
    this.parent = new Int32Array(this.size);
    this.frame = new Int32Array(this.size).fill(NONE);
    /** The node whose self figure this one's weight is: for a trace, the frame before it. */
    this.owner = new Int32Array(this.size);
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);

    for (let node = 1; node < this.size; node++) {
      const above = this.nodeOf[parent[node]];
      const { frame, detail: needed } = data.sites[site[node]];
      this.nodeOf[node] = needed > detail ? above : node;
      if (needed > detail) continue;
      this.parent[node] = above;
      this.frame[node] = frame;
      this.owner[node] = data.frames[frame].runsItsCaller && above ? this.owner[above] : node;
      this.nextSibling[node] = this.firstChild[above];
      this.firstChild[above] = node;
    }
    // Only native frames are ever hidden, so a stack with none left had no Lua code on it.
    this.nodeOf = this.nodeOf.map((node) => node || this.size - 1);
  }

  /** @param {number} node Not the root. */
  site(node) {
    return data.sites[data.stacks.site[node]];
  }

  /** The function that called, which a trace is not. @param {number} node */
  caller(node) {
    return this.owner[this.parent[node]];
  }

  /**
   * Visits the nodes depth first. `enter` says whether to go into a node; if so, `leave` follows.
   * @param {(node: number) => boolean} enter
   * @param {(node: number) => void} leave
   */
  walk(enter, leave) {
    let node = this.firstChild[0];
    while (node) {
      if (enter(node)) {
        if (this.firstChild[node]) {
          node = this.firstChild[node];
          continue;
        }
        leave(node);
      }
      while (node && !this.nextSibling[node]) {
        node = this.parent[node];
        if (node) leave(node);
      }
      node = this.nextSibling[node];
    }
  }
}

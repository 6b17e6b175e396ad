// One metric over one range of time, summed by node and from there by anything else.

import { data } from "./data.js";
import { NONE } from "./tree.js";

/** @import { Metric, Slices, Unit } from "./data.js" */
/** @import { Tree } from "./tree.js" */
/** @typedef {{value: number, variance: number}} Estimate */
/** @typedef {{key: number, self: Estimate, total: Estimate}} Row */

/** An estimate for each of some numbered things. */
export class Estimates {
  /** @param {number} size */
  constructor(size) {
    this.values = new Float64Array(size);
    this.variances = new Float64Array(size);
  }

  /** @param {number} index @param {Estimates} other @param {number} otherIndex */
  add(index, other, otherIndex) {
    this.values[index] += other.values[otherIndex];
    this.variances[index] += other.variances[otherIndex];
  }

  /** @param {number} index @returns {Estimate} */
  at(index) {
    return { value: this.values[index], variance: this.variances[index] };
  }

  /** @param {number[]} indices @returns {Estimate} */
  sum(indices) {
    let [value, variance] = [0, 0];
    for (const index of indices) {
      value += this.values[index];
      variance += this.variances[index];
    }
    return { value, variance };
  }
}

export class Sums {
  /** @param {Tree} tree @param {Metric} metric @param {Slices | null} range */
  static of(tree, { stack, slice, value, deviation, slicesMean, unit }, range) {
    const own = new Estimates(tree.size);
    const isFiltered = range !== null && slicesMean !== "nothing";
    for (let cell = 0; cell < stack.length; cell++) {
      if (isFiltered && (slice[cell] < range.from || slice[cell] >= range.to)) continue;
      own.values[stack[cell]] += value[cell];
      if (deviation.length) own.variances[stack[cell]] += deviation[cell] ** 2;
    }
    return new Sums(tree, unit, own);
  }

  /** @param {Tree} tree @param {Unit} unit @param {Estimates} own By stack. @param {Estimate} [whole] What shares are of. */
  constructor(tree, unit, own, whole) {
    this.tree = tree;
    this.unit = unit;
    this.own = own;
    this.self = new Estimates(tree.size);
    this.total = new Estimates(tree.size);
    for (let stack = 0; stack < tree.size; stack++) this.total.add(tree.nodeOf[stack], own, stack);
    for (let node = 1; node < tree.size; node++) this.self.add(tree.owner[node], this.total, node);
    for (let node = tree.size - 1; node > 0; node--) this.total.add(tree.parent[node], this.total, node);
    this.whole = whole ?? this.total.at(0);
  }

  /** Some of the stacks, with their shares of the same whole. @param {Uint8Array} held By stack. @returns {Sums} */
  within(held) {
    const own = new Estimates(held.length);
    for (let stack = 0; stack < held.length; stack++) if (held[stack]) own.add(stack, this.own, stack);
    return new Sums(this.tree, this.unit, own, this.whole);
  }

  /**
   * Sums the nodes by key. A stack adds to a key's total once, however often the key recurs in it.
   * @param {number} keys How many there are.
   * @param {(node: number) => number} keyOf `NONE` leaves a node out.
   * @returns {Row[]} Those that have any weight, by key.
   */
  by(keys, keyOf) {
    const [self, total] = [new Estimates(keys), new Estimates(keys)];
    const timesOnPath = new Int32Array(keys);
    const enter = (/** @type {number} */ node) => {
      if (this.total.values[node] === 0) return false;
      const key = keyOf(node);
      if (key === NONE) return true;
      self.add(key, this.self, node);
      if (timesOnPath[key]++ === 0) total.add(key, this.total, node);
      return true;
    };
    this.tree.walk(enter, (node) => {
      const key = keyOf(node);
      if (key !== NONE) timesOnPath[key]--;
    });
    const rows = [];
    for (let key = 0; key < keys; key++) {
      if (total.values[key] > 0) rows.push({ key, self: self.at(key), total: total.at(key) });
    }
    return rows;
  }

  /** By frame. A trace is part of the function that it runs, and has no row. */
  functions() {
    const { owner, frame } = this.tree;
    return this.by(data.frames.length, (node) => (owner[node] === node ? frame[node] : NONE));
  }

  /** By frame: what `callee` has under each of its callers. @param {number} callee */
  callers(callee) {
    const { tree } = this;
    return this.by(data.frames.length, (node) => (tree.frame[node] === callee ? tree.frame[tree.caller(node)] : NONE));
  }

  /** By frame: what each function has when `caller` calls it. @param {number} caller */
  callees(caller) {
    const { tree } = this;
    const isCalled = (/** @type {number} */ node) => tree.owner[node] === node && tree.frame[tree.caller(node)] === caller;
    return this.by(data.frames.length, (node) => (isCalled(node) ? tree.frame[node] : NONE));
  }

  /** By running line, where 0 is unknown. @param {number} source @param {number} [frame] The only one to count. */
  lines(source, frame) {
    // A line's number is the capture's word, and can be too large to index an array by.
    const numbers = [...new Set(data.sites.filter((site) => site.source === source).map((site) => site.line))];
    numbers.sort((a, b) => a - b);
    const keys = new Map(numbers.map((line, key) => [line, key]));
    const rows = this.by(numbers.length, (node) => {
      const site = this.tree.site(node);
      return site.source === source && site.frame === (frame ?? site.frame) ? (keys.get(site.line) ?? NONE) : NONE;
    });
    return rows.map((row) => ({ ...row, key: numbers[row.key] }));
  }
}

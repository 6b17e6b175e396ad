// Keeps the view in the browser's address and history.

import { fragmentOf } from "./view.js";

/** @import { View } from "./view.js" */

/** Browsers refuse more changes than about this, and a key that is held down makes more. */
const MOST_WRITES = 90;
const WITHIN_MS = 10_000;

export class Address {
  /** @type {number[]} When the latest changes were made. */
  #writes = [];
  /** @type {string | undefined} */
  #run;
  #timer = 0;

  /** @param {() => void} onVisit For Back, Forward, and a fragment that was typed. */
  constructor(onVisit) {
    addEventListener("hashchange", () => {
      clearTimeout(this.#timer);
      this.#run = undefined;
      onVisit();
    });
  }

  /** @param {View} view @param {string} [run] Changes of one run, such as typing, are one step for Back. */
  write(view, run) {
    clearTimeout(this.#timer);
    const url = new URL(location.href);
    url.hash = fragmentOf(view);
    if (url.href === location.href) return;
    this.#writes = this.#writes.filter((time) => time > performance.now() - WITHIN_MS);
    if (this.#writes.length >= MOST_WRITES) {
      this.#timer = setTimeout(() => this.write(view, run), 100);
      return;
    }
    this.#writes.push(performance.now());
    try {
      history[run && run === this.#run ? "replaceState" : "pushState"](null, "", url);
      this.#run = run;
    } catch {
      // A sandboxed frame has no history, and a URL has a greatest length. The page works without.
    }
  }
}

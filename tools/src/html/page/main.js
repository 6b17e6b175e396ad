// Holds what the user has chosen, and passes each change on to the views.

import { data } from "./data.js";
import { Details } from "./details.js";
import { byId, element, hideTip, isChord, swatch } from "./dom.js";
import { Flame } from "./flame.js";
import { estimate, percent } from "./format.js";
import { FunctionTable } from "./functions.js";
import { Sums } from "./sums.js";
import { TimelineView } from "./timeline.js";
import { NONE, Tree } from "./tree.js";

/** @import { Slices } from "./data.js" */
/** @import { Row } from "./sums.js" */

const KINDS = { lua: "Lua", trace: "compiled", builtin: "builtin", native: "native", collector: "collector", other: "other" };

/** Which frames a query names: by a part of their text, or by a `/pattern/`. @param {string} query */
function matchesOf(query) {
  const isPattern = /^\/.+\/$/.test(query);
  const pattern = new RegExp(isPattern ? query.slice(1, -1) : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  return data.frames.map((frame) => pattern.test(frame.text));
}

class Page {
  #metric = /** @type {HTMLSelectElement} */ (byId("metric"));
  #detail = /** @type {HTMLSelectElement} */ (byId("detail"));
  #search = /** @type {HTMLInputElement} */ (byId("search"));
  #help = /** @type {HTMLDialogElement} */ (byId("help"));
  #darkness = matchMedia("(prefers-color-scheme: dark)");

  #tree = new Tree(data.detail);
  #sums = new Sums(this.#tree, data.metrics[data.metric], null);
  /** @type {Slices | null} */
  #range = null;
  /** @type {boolean[] | null} */
  #matches = null;
  /** @type {Row[]} */
  #functions = [];
  #isInverted = false;
  /** The function that the user picked. Until then, the details follow the heaviest. */
  #picked = NONE;

  #flame = new Flame(this.#sums, (frame) => this.#pick(frame));
  #table = new FunctionTable((frame) => this.#pick(frame));
  #details = new Details((frame) => this.#pick(frame));
  #timeline =
    data.timeline &&
    new TimelineView(data.timeline, (range) => {
      this.#range = range;
      this.#recount();
    });

  start() {
    document.title = `${data.title} – ljprof`;
    byId("title").textContent = data.title;
    byId("facts").textContent = data.facts.join(" · ");
    for (const warning of data.warnings) byId("warnings").append(element("li", "", warning));
    byId("kinds").append(...Object.entries(KINDS).map(([kind, name]) => element("span", "", swatch(kind), name)));
    this.#metric.append(...data.metrics.map(({ description, name }) => new Option(description, name)));
    this.#metric.selectedIndex = data.metric;
    this.#detail.selectedIndex = data.detail;
    document.documentElement.classList.toggle("dark", this.#darkness.matches);

    this.#metric.addEventListener("change", () => this.#recount());
    this.#detail.addEventListener("change", () => {
      this.#tree = new Tree(this.#detail.selectedIndex);
      this.#recount();
    });
    this.#search.addEventListener("input", () => this.#find());
    byId("invert").addEventListener("click", () => this.#invert());
    byId("theme").addEventListener("click", () => this.#darken());
    byId("show-help").addEventListener("click", () => this.#help.showModal());
    this.#darkness.addEventListener("change", ({ matches }) => this.#darken(matches));
    addEventListener("keydown", (event) => this.#press(event));

    this.#show();
    const observer = new ResizeObserver(() => this.#repaint());
    for (const id of ["flame-scroller", "timeline-panel"]) observer.observe(byId(id));
  }

  #recount() {
    this.#sums = new Sums(this.#tree, data.metrics[this.#metric.selectedIndex], this.#range);
    this.#show();
  }

  #show() {
    const { whole, unit } = this.#sums;
    const range = this.#range && this.#timeline?.describe(this.#range);
    const scopes = {
      spending: `from ${range}`,
      birth: `in blocks allocated from ${range}`,
      nothing: "for the whole recording: a range does not apply to this metric",
    };
    byId("total").textContent = estimate(whole, unit);
    byId("scope").textContent = range ? scopes[data.metrics[this.#metric.selectedIndex].slicesMean] : "";
    byId("clear-range").hidden = !range;
    byId("drag-hint").hidden = Boolean(range);
    this.#functions = this.#sums.functions();
    this.#flame.show(this.#sums, this.#isInverted);
    this.#find();
    this.#showSelected();
  }

  #find() {
    const query = this.#search.value;
    let outcome = "";
    this.#matches = null;
    try {
      if (query) this.#matches = matchesOf(query);
    } catch {
      outcome = "Not a valid pattern";
    }
    const matches = this.#matches;
    if (matches) {
      const { whole, unit } = this.#sums;
      const matched = this.#sums.matched(matches);
      outcome = matched.value ? `Matched ${estimate(matched, unit)} (${percent(matched.value, whole.value)})` : "No match";
    }
    byId("matched").textContent = outcome;
    this.#table.show(this.#sums, this.#functions.filter(({ key }) => !matches || matches[key]));
    this.#flame.mark(matches, this.#picked);
  }

  /** @param {number} frame */
  #pick(frame) {
    // A trace has no row or source of its own.
    if (data.frames[frame].runsItsCaller) return;
    this.#picked = frame;
    this.#flame.mark(this.#matches, frame);
    this.#showSelected();
  }

  #showSelected() {
    const frame = this.#picked === NONE ? this.#heaviest() : this.#picked;
    this.#table.select(frame);
    this.#details.show(this.#sums, frame);
  }

  /** The function with the most self weight, of those that have source text if any has. */
  #heaviest() {
    const hasText = (/** @type {Row} */ { key }) => data.sources[data.frames[key].source ?? NONE]?.lines.length > 0;
    const readable = this.#functions.filter(hasText);
    const rows = readable.length ? readable : this.#functions;
    return rows.length ? rows.reduce((best, row) => (row.self.value > best.self.value ? row : best)).key : NONE;
  }

  #invert() {
    this.#isInverted = !this.#isInverted;
    byId("invert").setAttribute("aria-pressed", String(this.#isInverted));
    this.#flame.show(this.#sums, this.#isInverted);
    this.#flame.draw();
  }

  /** @param {boolean} [isDark] The other theme, unless given. */
  #darken(isDark) {
    document.documentElement.classList.toggle("dark", isDark);
    this.#repaint();
  }

  #repaint() {
    this.#timeline?.draw();
    this.#flame.draw();
  }

  /** Undoes one thing: the search, else the zoom, else the range. */
  #back() {
    hideTip();
    if (this.#search.value) {
      this.#search.value = "";
      this.#find();
    } else if (!this.#flame.unzoom()) {
      this.#timeline?.choose(null);
    }
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (isChord(event) || this.#help.open) return;
    const step = (/** @type {number} */ by) => {
      this.#metric.selectedIndex = (this.#metric.selectedIndex + by + data.metrics.length) % data.metrics.length;
      this.#recount();
    };
    /** @type {Record<string, () => void>} */
    const whileTyping = { Escape: () => this.#back(), Enter: () => byId("flame").focus() };
    /** @type {Record<string, () => void>} */
    const otherwise = {
      Escape: () => this.#back(),
      "/": () => this.#search.focus(),
      "?": () => this.#help.showModal(),
      i: () => this.#invert(),
      m: () => step(1),
      M: () => step(-1),
      g: () => byId("flame").focus(),
      t: () => byId("timeline").focus(),
      f: () => byId("functions").querySelector("button")?.focus(),
      d: () => this.#darken(),
    };
    const actions = event.target === this.#search ? whileTyping : otherwise;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }
}

new Page().start();

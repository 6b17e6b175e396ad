// Holds the view, and passes each change of it on to the panels and the address.

import { Address } from "./address.js";
import { data } from "./data.js";
import { Details } from "./details.js";
import { byId, element, hideTip, isChord, swatch } from "./dom.js";
import { Flame } from "./flame.js";
import { estimate } from "./format.js";
import { FunctionTable } from "./functions.js";
import { groupedTree } from "./groups.js";
import { canStall, describeMatches, matchesOf } from "./search.js";
import { makeSplitter } from "./splitters.js";
import { Sums } from "./sums.js";
import { TimelineView } from "./timeline.js";
import { NONE } from "./tree.js";
import { FIRST_VIEW, LONGEST_SEARCH, viewOf } from "./view.js";
import { zoomByDetail } from "./zoom.js";

/** @import { Box } from "./boxes.js" */
/** @import { Row } from "./sums.js" */
/** @import { View } from "./view.js" */
/** @import { Zoom } from "./zoom.js" */

const KINDS = { lua: "Lua", trace: "compiled", builtin: "builtin", native: "native", collector: "collector", other: "other" };
/** What the page says of a heap snapshot, where it would speak of calls. */
const OF_HOLDERS = { "#sort-name button": "Holder", "#show-calls": "Holders and contents", "#called-by": "Held by", "#calls": "Holds", "#unselected": "Largest" };

class Page {
  #metric = /** @type {HTMLSelectElement} */ (byId("metric"));
  #detail = /** @type {HTMLSelectElement} */ (byId("detail"));
  #group = /** @type {HTMLSelectElement} */ (byId("group"));
  #search = /** @type {HTMLInputElement} */ (byId("search"));
  #help = /** @type {HTMLDialogElement} */ (byId("help"));
  #darkness = matchMedia("(prefers-color-scheme: dark)");

  #view = FIRST_VIEW;
  #sums = Sums.of(groupedTree(data.detail, FIRST_VIEW.group), data.metrics[data.metric], null);
  #functions = this.#sums.functions();
  /** @type {boolean[] | null} */
  #matches = null;
  /** @type {((detail: number) => Zoom) | null} Kept, so that frames that are shown again get their zoom back. */
  #zoomAt = null;

  #address = new Address(() => this.#visit());
  #flame = new Flame(this.#sums, (box) => this.#zoomTo(box));
  #table = new FunctionTable(
    (selected, isWalking) => this.#change({ selected }, isWalking ? "rows" : undefined),
    (sort) => this.#change({ sort }),
  );
  #details = new Details(
    (selected) => this.#change({ selected }),
    (showsCalls) => this.#change({ showsCalls }),
  );
  #timeline = data.timeline && new TimelineView(data.timeline, (range, isByKey) => this.#change({ range }, isByKey ? "range" : undefined));

  start() {
    document.title = `${data.title} – ljprof`;
    byId("title").textContent = data.title;
    byId("facts").textContent = data.facts.join(" · ");
    for (const warning of data.warnings) byId("warnings").append(element("li", "", warning));
    const kinds = data.isSnapshot ? { lua: "named", native: "entries and others" } : KINDS;
    byId("kinds").append(...Object.entries(kinds).map(([kind, name]) => element("span", "", swatch(kind), name)));
    if (data.isSnapshot) {
      for (const [selector, text] of Object.entries(OF_HOLDERS)) document.querySelector(selector)?.replaceChildren(text);
      for (const id of ["detail", "show-source"]) byId(id).hidden = true;
    }
    this.#metric.append(...data.metrics.map(({ description, name }) => new Option(description, name)));
    this.#group.append(...data.groups.keys.map(({ name }) => new Option(`By ${name}`, name)));
    this.#group.hidden = !data.groups.keys.length;
    this.#search.maxLength = LONGEST_SEARCH;
    document.documentElement.classList.toggle("dark", this.#darkness.matches);
    for (const id of ["flame-share", "functions-share"]) makeSplitter(id);

    this.#metric.addEventListener("change", () => this.#change({ metric: this.#metric.selectedIndex }));
    this.#detail.addEventListener("change", () => this.#showFrames(this.#detail.selectedIndex));
    this.#group.addEventListener("change", () => this.#groupBy(this.#group.selectedIndex - 1));
    this.#search.addEventListener("input", () => this.#find());
    const clicks = {
      invert: () => this.#change({ inverted: !this.#view.inverted }),
      unzoom: () => this.#change({ zoom: FIRST_VIEW.zoom }),
      "clear-range": () => this.#change({ range: null }),
      "clear-selection": () => this.#change({ selected: NONE }),
      theme: () => this.#darken(),
      "show-help": () => this.#help.showModal(),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
    this.#darkness.addEventListener("change", ({ matches }) => this.#darken(matches));
    addEventListener("keydown", (event) => this.#press(event));

    this.#visit();
    const observer = new ResizeObserver(() => this.#repaint());
    for (const id of ["flame-scroller", "timeline-panel"]) observer.observe(byId(id));
  }

  /** Shows the view that the address holds. */
  #visit() {
    const { view, unused } = viewOf(location.hash.slice(1));
    const waits = view.search !== this.#view.search && canStall(view.search);
    this.#noteLink(unused.length ? `The link does not fit this page. Left out: ${unused.join(", ").slice(0, 200)}.` : "");
    this.#zoomAt = null;
    this.#search.value = view.search;
    this.#show(waits ? { ...view, search: "" } : view, true);
    if (!waits) return;
    byId("matched").textContent = "This pattern may be slow. Enter runs it.";
    this.#search.focus();
  }

  /** @param {string} note */
  #noteLink(note) {
    byId("link-note").textContent = note;
  }

  /** @param {Partial<View>} change @param {string} [run] See `Address.write`. */
  #change(change, run) {
    this.#noteLink("");
    if (change.zoom && change.detail === undefined) this.#zoomAt = null;
    this.#show({ ...this.#view, ...change }, false);
    this.#address.write(this.#view, run);
  }

  #find() {
    this.#change({ search: this.#search.value.trim() }, "search");
  }

  /** @param {number} detail */
  #showFrames(detail) {
    this.#zoomAt ??= zoomByDetail(this.#sums, this.#view.zoom);
    this.#change({ detail, zoom: this.#zoomAt(detail) });
  }

  /** A zoom from the root does not outlast a change of roots. @param {number} group */
  #groupBy(group) {
    this.#change({ group, zoom: FIRST_VIEW.zoom });
  }

  /** @param {Box} box */
  #zoomTo(box) {
    const { zoom, inverted, selected } = this.#view;
    const path = box.path().flatMap(({ frames }) => frames);
    // A trace has no row or source of its own.
    const selects = box.parent && !data.frames[box.frame].runsItsCaller;
    this.#change({ zoom: { ...zoom, [inverted ? "up" : "down"]: path }, selected: selects ? box.frame : selected });
  }

  /** @param {View} view @param {boolean} isVisit Whether to draw all of it anew. */
  #show(view, isVisit) {
    const before = this.#view;
    const differs = (/** @type {(keyof View)[]} */ ...keys) => isVisit || keys.some((key) => view[key] !== before[key]);
    this.#view = view;
    const isRecounted = differs("metric", "detail", "group", "range");
    if (isRecounted) this.#recount(before);
    if (differs("search")) this.#matches = view.search ? matchesOf(view.search) : null;
    const [sums, matches] = [this.#sums, this.#matches];

    byId("invert").setAttribute("aria-pressed", String(view.inverted));
    if (isRecounted || differs("inverted", "zoom")) this.#flame.show(sums, view.inverted, view.zoom);
    const outcome = matches ? describeMatches(sums, matches, this.#flame.zoomedStacks()) : "Not a valid pattern";
    byId("matched").textContent = view.search && outcome;
    this.#flame.mark(matches, view.selected);

    if (isRecounted || differs("search", "sort")) {
      this.#table.show(sums, this.#functions.filter(({ key }) => !matches || matches[key]), view.sort);
    }
    this.#table.select(view.selected, differs("selected", "zoom"));
    const isSelected = view.selected !== NONE;
    byId("clear-selection").hidden = !isSelected;
    byId("unselected").hidden = isSelected;
    if (isRecounted || differs("selected", "showsCalls")) {
      this.#details.show(sums, isSelected ? view.selected : this.#heaviest(), view.showsCalls);
    }
  }

  /** @param {View} before */
  #recount(before) {
    const { metric, detail, group, range } = this.#view;
    const isSameTree = detail === before.detail && group === before.group;
    if (metric !== before.metric || !isSameTree || range !== before.range) {
      this.#sums = Sums.of(isSameTree ? this.#sums.tree : groupedTree(detail, group), data.metrics[metric], range);
      this.#functions = this.#sums.functions();
    }
    const times = range && this.#timeline?.describe(range);
    const scopes = {
      spending: `from ${times}`,
      birth: `in blocks allocated from ${times}`,
      nothing: "for the whole recording: a range does not apply to this metric",
    };
    this.#metric.selectedIndex = metric;
    this.#detail.selectedIndex = detail;
    this.#group.selectedIndex = group + 1;
    byId("total").textContent = estimate(this.#sums.whole, this.#sums.unit);
    byId("scope").textContent = range ? scopes[data.metrics[metric].slicesMean] : "";
    byId("clear-range").hidden = !range;
    byId("drag-hint").hidden = Boolean(range);
    this.#timeline?.show(range);
  }

  /** The function with the most self weight, of those that have source text if any has. */
  #heaviest() {
    const hasText = (/** @type {Row} */ { key }) => data.sources[data.frames[key].source ?? NONE]?.lines.length > 0;
    const readable = this.#functions.filter(hasText);
    const rows = readable.length ? readable : this.#functions;
    return rows.length ? rows.reduce((best, row) => (row.self.value > best.self.value ? row : best)).key : NONE;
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

  /** Undoes one thing: the search, else the zoom, else the range, else the selection. */
  #back() {
    hideTip();
    if (this.#search.value) {
      this.#search.value = "";
      this.#change({ search: "" });
    } else {
      const next = this.#view.range ? { range: null } : { selected: NONE };
      this.#change({ zoom: FIRST_VIEW.zoom, ...(this.#flame.isZoomed ? {} : next) });
    }
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (isChord(event) || this.#help.open) return;
    const step = (/** @type {number} */ by) => this.#change({ metric: (this.#view.metric + by + data.metrics.length) % data.metrics.length });
    /** @type {Record<string, () => void>} */
    const whileTyping = { Escape: () => this.#back(), Enter: () => (this.#find(), byId("flame").focus()) };
    /** @type {Record<string, () => void>} */
    const otherwise = {
      Escape: () => this.#back(),
      "/": () => this.#search.focus(),
      "?": () => this.#help.showModal(),
      i: () => byId("invert").click(),
      m: () => step(1),
      M: () => step(-1),
      l: () => this.#groupBy(((this.#view.group + 2) % (data.groups.keys.length + 1)) - 1),
      s: () => this.#timeline?.selectNextStall(),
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

// The selected function: its source with the figures of each line, its callers and its callees.

import { buttonRow, figureCells, fillRows, frameName, functionRow, walkRows } from "./cells.js";
import { data } from "./data.js";
import { byId, element } from "./dom.js";

/** @import { Row, Sums } from "./sums.js" */

/** A longer file is shown a part at a time, since every line costs time to lay out. */
const LINES_AT_ONCE = 300;
const LUA_TOKENS =
  /(--.*)|("(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|\b(and|break|do|else|elseif|end|false|for|function|goto|if|in|local|nil|not|or|repeat|return|then|true|until|while)\b/g;

/** Colours one line by itself, so the inside of a long string reads as code. @param {string} line */
function highlighted(line) {
  const parts = [];
  let end = 0;
  for (const token of line.matchAll(LUA_TOKENS)) {
    parts.push(line.slice(end, token.index), element("span", token[1] ? "muted" : token[2] ? "string" : "keyword", token[0]));
    end = token.index + token[0].length;
  }
  return [...parts, line.slice(end)];
}

export class Details {
  #prefersSource = true;
  /** The frame whose source is shown, and which entries of its list of lines. */
  #shown = { frame: -1, from: 0, to: 0 };
  #fill = () => {};

  /** @param {(frame: number) => void} onSelect */
  constructor(onSelect) {
    this.onSelect = onSelect;
    for (const tab of ["source", "calls"]) {
      byId(`show-${tab}`).addEventListener("click", () => {
        this.#prefersSource = tab === "source";
        this.#fill();
      });
    }
    for (const list of ["callers", "callees"]) walkRows(byId(list), false);
  }

  /** @param {Sums} sums @param {number} frame */
  show(sums, frame) {
    byId("details").hidden = frame < 0;
    if (frame < 0) return;
    const { source, text } = data.frames[frame];
    byId("selected").replaceChildren(...frameName(frame));
    byId("selected").title = text;
    byId("show-source").toggleAttribute("disabled", source === null);
    this.#fill = () => {
      const showsSource = this.#prefersSource && source !== null;
      byId("source-pane").hidden = !showsSource;
      byId("calls-pane").hidden = showsSource;
      byId("show-source").setAttribute("aria-pressed", String(showsSource));
      byId("show-calls").setAttribute("aria-pressed", String(!showsSource));
      if (showsSource) this.#showSource(sums, frame, source);
      else this.#showCalls(sums, frame);
    };
    this.#fill();
  }

  /** @param {Sums} sums @param {number} frame */
  #showCalls(sums, frame) {
    byId("source-note").hidden = true;
    this.#shown.frame = -1;
    const hadFocus = byId("calls-pane").contains(document.activeElement);
    for (const [list, rows] of Object.entries({ callers: sums.callers(frame), callees: sums.callees(frame) })) {
      rows.sort((a, b) => b.total.value - a.total.value);
      fillRows(byId(list), rows, ({ key, total }) => functionRow(key, figureCells(total, sums), this.onSelect), "None");
    }
    if (hadFocus) byId("calls-pane").focus();
  }

  /** @param {Sums} sums @param {number} frame @param {number} source */
  #showSource(sums, frame, source) {
    const { name, lines, note } = data.sources[source];
    const defined = data.frames[frame].line;
    const figures = new Map(sums.lines(source).map((row) => [row.key, row]));
    // Where there is no text, the lines that have figures are still listed.
    const numbers = [...new Set([...figures.keys(), ...lines.map((_, index) => index + 1)])].sort((a, b) => a - b);
    const start = Math.max(0, numbers.findIndex((number) => number >= defined));
    const isNew = frame !== this.#shown.frame || !lines.length;
    if (isNew) {
      const from = Math.max(0, Math.min(start - LINES_AT_ONCE / 6, numbers.length - LINES_AT_ONCE));
      this.#shown = { frame, from, to: from + LINES_AT_ONCE };
    }
    byId("source-name").textContent = name;
    byId("source-note").textContent = note;
    byId("source-note").hidden = !note;

    const [body, pane, shown] = [byId("source"), byId("source-pane"), this.#shown];
    /** @param {number} [top] The entry to scroll to. */
    const fill = (top) => {
      const rows = numbers.slice(shown.from, shown.to).map((number) => {
        const row = this.#lineRow(sums, number, lines[number - 1] ?? "", figures.get(number));
        row.classList.toggle("defining", number === defined && number > 0);
        return row;
      });
      const more = (/** @type {string} */ text, /** @type {number} */ from, /** @type {number} */ to) => {
        return buttonRow(body, text, () => {
          const seam = from < shown.from ? shown.from : shown.to;
          Object.assign(shown, { from, to });
          fill(seam);
          pane.focus();
        });
      };
      body.replaceChildren(...rows);
      if (shown.from > 0) body.prepend(more("Show earlier lines", Math.max(0, shown.from - LINES_AT_ONCE), shown.to));
      if (shown.to < numbers.length) body.append(more("Show later lines", shown.from, shown.to + LINES_AT_ONCE));
      const target = top === undefined ? undefined : rows[top - shown.from];
      if (target) pane.scrollTop = target.offsetTop - body.offsetTop - target.offsetHeight;
    };
    fill(isNew ? start : undefined);
  }

  /** @param {Sums} sums @param {number} number @param {string} text @param {Row | undefined} figures */
  #lineRow(sums, number, text, figures) {
    const code = number ? highlighted(text) : [element("span", "muted", "(the running line is not known)")];
    const [self] = figureCells(figures?.self, sums);
    const cells = [self, ...figureCells(figures?.total, sums), element("td", "number", number ? String(number) : "?")];
    const row = element("tr", figures ? "hot" : "", ...cells, element("td", "code", ...code));
    if (figures) row.style.setProperty("--heat", `${8 + 40 * Math.sqrt(figures.total.value / sums.whole.value)}%`);
    return row;
  }
}

// The selected function: its source with the figures of each line, its callers and its callees.

import { figureCells, fillRows, frameName, functionRow, walkRows } from "./cells.js";
import { data } from "./data.js";
import { byId, element } from "./dom.js";

/** @import { Row, Sums } from "./sums.js" */

/** A longer file is shown around the function, since every line costs time to lay out. */
const MOST_LINES = 3000;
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
  #scrolledTo = -1;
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
    this.#scrolledTo = -1;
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
    const first = Math.max(1, Math.min(defined - MOST_LINES / 10, lines.length - MOST_LINES + 1));
    const last = Math.min(lines.length, first + MOST_LINES - 1);
    // Outside the text that is shown, the lines that have figures are still listed.
    const numbers = new Set(figures.keys());
    for (let number = first; number <= last; number++) numbers.add(number);

    byId("source-name").textContent = name;
    byId("source-note").textContent = note;
    byId("source-note").hidden = !note;
    const rows = document.createDocumentFragment();
    let target;
    for (const number of [...numbers].sort((a, b) => a - b)) {
      const row = this.#lineRow(sums, number, lines[number - 1] ?? "", figures.get(number));
      row.classList.toggle("defining", number === defined && number > 0);
      if (number >= defined) target ??= row;
      rows.append(row);
    }
    byId("source").replaceChildren(rows);
    if (frame !== this.#scrolledTo && target) byId("source-pane").scrollTop = target.offsetTop - byId("source").offsetTop - target.offsetHeight;
    this.#scrolledTo = frame;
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

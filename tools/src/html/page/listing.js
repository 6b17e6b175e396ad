// A function's source, with the figures of each line.

import { buttonRow, figureCells } from "./cells.js";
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

/** A function's last line, if the text leaves no doubt of it. @param {number} frame @param {number} source */
function lastLineOf(frame, source) {
  const lastRun = data.sites.reduce((last, site) => (site.frame === frame ? Math.max(last, site.line) : last), 0);
  const candidates = data.sources[source].functions.filter(([first, last]) => first === data.frames[frame].line && last >= lastRun);
  return new Set(candidates.map(([, last]) => last)).size === 1 ? candidates[0][1] : undefined;
}

export class Listing {
  #body = byId("source");
  #pane = byId("source-pane");

  /** Opens at the function's hottest line. @param {Sums} sums @param {number} frame @param {number} source */
  show(sums, frame, source) {
    const { name, lines, note } = data.sources[source];
    const [first, last] = [data.frames[frame].line, lastLineOf(frame, source)];
    const figures = new Map(sums.lines(source).map((row) => [row.key, row]));
    // Where there is no text, the lines that have figures are still listed.
    const numbers = [...new Set([...figures.keys(), ...lines.map((_, index) => index + 1)])].sort((a, b) => a - b);
    const indexOf = (/** @type {number} */ line) => Math.max(0, numbers.findIndex((number) => number >= line));
    const [hottest] = sums.lines(source, frame).filter(({ key }) => key > 0).sort((a, b) => b.total.value - a.total.value);
    const opening = indexOf(hottest?.key ?? first);
    byId("source-name").textContent = name;
    byId("source-note").textContent = note;
    byId("source-note").hidden = !note;

    const rowOf = (/** @type {number} */ number) => {
      const row = this.#lineRow(sums, number, lines[number - 1] ?? "", figures.get(number));
      row.classList.toggle("defining", number === first && number > 0);
      row.classList.toggle("inside", first <= number && number <= (last ?? -1));
      row.classList.toggle("hottest", number === hottest?.key);
      if (number === last) row.lastElementChild?.setAttribute("data-ends", `end of ${data.frames[frame].name}`);
      return row;
    };
    /** Shows a part of `numbers`, and gives the row of each index. @param {number} from @param {number} to */
    const fill = (from, to) => {
      const more = (/** @type {string} */ text, /** @type {number} */ seam, /** @type {[number, number]} */ part) => {
        return buttonRow(this.#body, text, () => {
          this.#scrollTo(fill(...part)(seam), undefined);
          this.#pane.focus();
        });
      };
      const rows = numbers.slice(from, to).map(rowOf);
      this.#body.replaceChildren(...rows);
      if (from > 0) this.#body.prepend(more("Show earlier lines", from, [Math.max(0, from - LINES_AT_ONCE), to]));
      if (to < numbers.length) this.#body.append(more("Show later lines", to, [from, to + LINES_AT_ONCE]));
      return (/** @type {number} */ index) => /** @type {HTMLElement | undefined} */ (rows[index - from]);
    };
    const from = Math.max(0, Math.min(opening - LINES_AT_ONCE / 3, numbers.length - LINES_AT_ONCE));
    const rowAt = fill(from, from + LINES_AT_ONCE);
    this.#scrollTo(rowAt(opening), rowAt(indexOf(first)));
  }

  /** Centres a row, unless it is in view with `start` at the top. @param {HTMLElement | undefined} row @param {HTMLElement | undefined} start */
  #scrollTo(row, start) {
    if (!row) return;
    const room = this.#pane.clientHeight - this.#body.offsetTop;
    const fits = start && start.offsetTop <= row.offsetTop && row.offsetTop - start.offsetTop + 2 * row.offsetHeight <= room;
    this.#pane.scrollTop = (fits ? start.offsetTop : row.offsetTop - (room - row.offsetHeight) / 2) - this.#body.offsetTop;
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

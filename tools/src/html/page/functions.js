// The sortable table of functions.

import { figureCells, fillRows, functionRow, walkRows } from "./cells.js";
import { data } from "./data.js";
import { byId } from "./dom.js";
import { NONE } from "./tree.js";

/** @import { Row, Sums } from "./sums.js" */

/** @type {Record<string, (a: Row, b: Row) => number>} Each ascending. */
const ORDERS = {
  self: (a, b) => a.self.value - b.self.value || a.total.value - b.total.value || b.key - a.key,
  total: (a, b) => a.total.value - b.total.value || a.self.value - b.self.value || b.key - a.key,
  name: (a, b) => byName(data.frames[a.key].text, data.frames[b.key].text),
};
const byName = new Intl.Collator("en", { numeric: true }).compare;

export class FunctionTable {
  #body = byId("functions");
  #pane = byId("functions-pane");
  #sort = "";
  /** @type {Row[]} */
  #rows = [];
  /** @type {(index: number) => void} */
  #fillTo = () => {};

  /** @param {(frame: number, isWalking: boolean) => void} onSelect @param {(sort: string) => void} onSort */
  constructor(onSelect, onSort) {
    this.onSelect = onSelect;
    for (const order of Object.keys(ORDERS)) {
      const [usual, reversed] = order === "name" ? [order, `-${order}`] : [`-${order}`, order];
      byId(`sort-${order}`).addEventListener("click", () => onSort(this.#sort === usual ? reversed : usual));
    }
    walkRows(this.#body, (frame) => onSelect(frame, true));
  }

  /** Starts at the top. The keyboard stays on its function, or failing that in the table. @param {Sums} sums @param {Row[]} rows @param {string} sort */
  show(sums, rows, sort) {
    const [order, sign] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
    this.#sort = sort;
    this.#rows = rows.sort((a, b) => sign * ORDERS[order](a, b));
    for (const other of Object.keys(ORDERS)) {
      byId(`sort-${other}`).setAttribute("aria-sort", other !== order ? "none" : sign < 0 ? "descending" : "ascending");
    }
    const rowOf = (/** @type {Row} */ { key, self, total }) => {
      const row = functionRow(key, [...figureCells(self, sums), ...figureCells(total, sums)], (frame) => this.onSelect(frame, false));
      // One stop for Tab is enough; the arrows reach the rest.
      if (key !== rows[0].key) row.querySelector("button")?.setAttribute("tabindex", "-1");
      return row;
    };
    const focused = document.activeElement;
    const hadFocus = this.#body.contains(focused) || focused === this.#pane;
    this.#fillTo = fillRows(this.#body, rows, rowOf, "No function matches.");
    this.#pane.scrollTop = 0;
    if (!hadFocus) return;
    const row = this.#rowOf(Number(focused?.closest("tr")?.dataset.frame ?? NONE)) ?? this.#body;
    (row.querySelector("button") ?? this.#pane).focus({ preventScroll: true });
  }

  /** @param {number} frame */
  #rowOf(frame) {
    return /** @type {HTMLElement | null} */ (this.#body.querySelector(`[data-frame="${frame}"]`));
  }

  /** @param {number} frame @param {boolean} scrolls Whether to bring its row into view. */
  select(frame, scrolls) {
    this.#fillTo(this.#rows.findIndex(({ key }) => key === frame));
    this.#body.querySelector(".selected")?.classList.remove("selected");
    const row = this.#rowOf(frame);
    row?.classList.add("selected");
    if (!row || !scrolls) return;
    // `scrollIntoView` would move a narrow window too, away from the box that was clicked.
    const pane = this.#pane;
    const least = row.offsetTop + row.offsetHeight - pane.clientHeight + 1;
    pane.scrollTop = Math.min(Math.max(pane.scrollTop, least), row.offsetTop - this.#body.offsetTop);
  }
}

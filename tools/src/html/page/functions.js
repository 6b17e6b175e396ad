// The sortable table of functions.

import { figureCells, fillRows, functionRow, walkRows } from "./cells.js";
import { data } from "./data.js";
import { byId } from "./dom.js";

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
  #order = "self";
  #isDescending = true;
  #selected = -1;
  #fill = () => {};

  /** @param {(frame: number) => void} onSelect */
  constructor(onSelect) {
    this.onSelect = onSelect;
    for (const order of Object.keys(ORDERS)) {
      byId(`sort-${order}`).addEventListener("click", () => {
        this.#isDescending = order === this.#order ? !this.#isDescending : order !== "name";
        this.#order = order;
        this.#fill();
      });
    }
    walkRows(this.#body, true);
  }

  /** @param {Sums} sums @param {Row[]} rows */
  show(sums, rows) {
    const rowOf = (/** @type {Row} */ { key, self, total }) => {
      const row = functionRow(key, [...figureCells(self, sums), ...figureCells(total, sums)], this.onSelect);
      row.classList.toggle("selected", key === this.#selected);
      // One stop for Tab is enough; the arrows reach the rest.
      if (key !== rows[0].key) row.querySelector("button")?.setAttribute("tabindex", "-1");
      return row;
    };
    this.#fill = () => {
      const [compare, sign] = [ORDERS[this.#order], this.#isDescending ? -1 : 1];
      rows.sort((a, b) => sign * compare(a, b));
      for (const order of Object.keys(ORDERS)) {
        const direction = this.#isDescending ? "descending" : "ascending";
        byId(`sort-${order}`).setAttribute("aria-sort", order === this.#order ? direction : "none");
      }
      fillRows(this.#body, rows, rowOf, "No function matches.");
    };
    this.#fill();
  }

  /** @param {number} frame */
  select(frame) {
    this.#selected = frame;
    this.#body.querySelector(".selected")?.classList.remove("selected");
    this.#body.querySelector(`[data-frame="${frame}"]`)?.classList.add("selected");
  }
}

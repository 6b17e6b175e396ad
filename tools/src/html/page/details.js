// The selected function: its source, or its callers and callees.

import { figureCells, fillRows, frameName, functionRow, walkRows } from "./cells.js";
import { data } from "./data.js";
import { byId } from "./dom.js";
import { Listing } from "./listing.js";
import { NONE } from "./tree.js";

/** @import { Sums } from "./sums.js" */

export class Details {
  #listing = new Listing();

  /** @param {(frame: number) => void} onSelect @param {(showsCalls: boolean) => void} onTab */
  constructor(onSelect, onTab) {
    this.onSelect = onSelect;
    for (const tab of ["source", "calls"]) byId(`show-${tab}`).addEventListener("click", () => onTab(tab === "calls"));
    for (const list of ["callers", "callees"]) walkRows(byId(list));
  }

  /** @param {Sums} sums @param {number} frame @param {boolean} prefersCalls */
  show(sums, frame, prefersCalls) {
    byId("details").hidden = frame === NONE;
    if (frame === NONE) return;
    const { source, text } = data.frames[frame];
    const showsSource = !prefersCalls && source !== null;
    byId("selected").replaceChildren(...frameName(frame));
    byId("selected").title = text;
    byId("show-source").toggleAttribute("disabled", source === null);
    byId("source-pane").hidden = !showsSource;
    byId("calls-pane").hidden = showsSource;
    byId("show-source").setAttribute("aria-pressed", String(showsSource));
    byId("show-calls").setAttribute("aria-pressed", String(!showsSource));
    if (showsSource) this.#listing.show(sums, frame, source);
    else this.#showCalls(sums, frame);
  }

  /** @param {Sums} sums @param {number} frame */
  #showCalls(sums, frame) {
    byId("source-note").hidden = true;
    const hadFocus = byId("calls-pane").contains(document.activeElement);
    for (const [list, rows] of Object.entries({ callers: sums.callers(frame), callees: sums.callees(frame) })) {
      rows.sort((a, b) => b.total.value - a.total.value);
      fillRows(byId(list), rows, ({ key, total }) => functionRow(key, figureCells(total, sums), this.onSelect), "None");
    }
    if (hadFocus) byId("calls-pane").focus();
  }
}

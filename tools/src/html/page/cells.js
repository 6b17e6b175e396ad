// The cells that the tables share.

import { data } from "./data.js";
import { button, element, swatch } from "./dom.js";
import { margin, percent, quantity } from "./format.js";

/** @import { Estimate, Sums } from "./sums.js" */

/** A figure with its margin, and its share over a bar. @param {Estimate | undefined} figure @param {Sums} sums */
export function figureCells(figure, { unit, whole }) {
  if (!figure?.value) return [element("td", "figure"), element("td", "share")];
  const share = element("td", "share", percent(figure.value, whole.value));
  share.style.setProperty("--share", `${(100 * figure.value) / whole.value}%`);
  const error = figure.variance > 0 ? [" ", element("small", "muted", margin(figure))] : [];
  return [element("td", "figure", quantity(figure.value, unit), ...error), share];
}

/** @param {number} frame */
export function frameName(frame) {
  const { text, name, kind } = data.frames[frame];
  return [swatch(kind), element("span", "name", name), element("span", "muted place", element("bdi", "", text.slice(name.length)))];
}

/** A row that selects its function. @param {number} frame @param {HTMLElement[]} figures @param {(frame: number) => void} onSelect */
export function functionRow(frame, figures, onSelect) {
  const name = element("td", "function", element("button", "plain", ...frameName(frame)));
  name.title = data.frames[frame].text;
  const row = element("tr", "", ...figures, name);
  row.dataset.frame = String(frame);
  row.addEventListener("click", () => onSelect(frame));
  return row;
}

/** A row of one cell. @param {HTMLElement} body @param {Node | string} content */
function wideRow(body, content) {
  const cell = element("td", "muted", content);
  const headings = body.closest("table")?.querySelectorAll("th") ?? [];
  cell.colSpan = [...headings].reduce((sum, heading) => sum + heading.colSpan, 0);
  return element("tr", "aside", cell);
}

/** @param {HTMLElement} body @param {string} text @param {() => void} onClick */
export function buttonRow(body, text, onClick) {
  return wideRow(body, button("small", onClick, text));
}

const ROWS_AT_ONCE = 100;

/**
 * Fills a table's body with the first rows, and a button for more.
 * @template Item
 * @param {HTMLElement} body
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} rowOf
 * @param {string} whenEmpty
 * @returns {(index: number) => void} What adds the rows up to an item's.
 */
export function fillRows(body, items, rowOf, whenEmpty) {
  let count = 0;
  /** @type {HTMLElement | undefined} */
  let more;
  const add = () => {
    const rows = items.slice(count, count + ROWS_AT_ONCE).map(rowOf);
    count += rows.length;
    more?.remove();
    body.append(...rows);
    const text = `Show more (${quantity(items.length - count, "blocks")} left)`;
    if (count < items.length) body.append((more = buttonRow(body, text, () => add()[0].querySelector("button")?.focus())));
    return rows;
  };
  body.replaceChildren(...(items.length ? [] : [wideRow(body, whenEmpty)]));
  add();
  return (index) => {
    while (count <= index) add();
  };
}

/** Lets the arrow keys walk a table's rows. @param {HTMLElement} body @param {(frame: number) => void} [onReach] */
export function walkRows(body, onReach) {
  body.addEventListener("keydown", (event) => {
    const row = /** @type {HTMLElement} */ (event.target).closest("tr");
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    const next = /** @type {HTMLElement | null} */ (event.key === "ArrowDown" ? row?.nextElementSibling : row?.previousElementSibling);
    next?.querySelector("button")?.focus();
    if (next?.dataset.frame) onReach?.(Number(next.dataset.frame));
  });
}

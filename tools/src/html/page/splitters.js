// The bars between the panels. Each sets the share, in percent, of the panel before it.

import { byId, isChord } from "./dom.js";

const [LEAST_SHARE, MOST_SHARE, SHARE_STEP] = [15, 85, 5];

/** @param {string} id Also the name of the style sheet's variable. */
export function makeSplitter(id) {
  const bar = byId(id);
  const parent = /** @type {HTMLElement} */ (bar.parentElement);
  const isUpright = bar.getAttribute("aria-orientation") === "vertical";
  const first = Number(bar.getAttribute("aria-valuenow"));
  let share = first;
  const set = (/** @type {number} */ wanted) => {
    share = Math.max(LEAST_SHARE, Math.min(wanted, MOST_SHARE));
    bar.setAttribute("aria-valuenow", String(Math.round(share)));
    parent.style.setProperty(`--${id}`, `${share}%`);
  };
  set(first);

  let isDragged = false;
  bar.addEventListener("pointerdown", (event) => {
    isDragged = event.button === 0;
    if (isDragged) bar.setPointerCapture(event.pointerId);
  });
  bar.addEventListener("lostpointercapture", () => (isDragged = false));
  bar.addEventListener("pointermove", ({ clientX, clientY }) => {
    const { x, y, width, height } = parent.getBoundingClientRect();
    if (isDragged) set(100 * (isUpright ? (clientX - x) / width : (clientY - y) / height));
  });
  bar.addEventListener("dblclick", () => set(first));
  bar.addEventListener("keydown", (event) => {
    const [less, more] = isUpright ? ["ArrowLeft", "ArrowRight"] : ["ArrowUp", "ArrowDown"];
    const shares = { [less]: share - SHARE_STEP, [more]: share + SHARE_STEP, Home: 0, End: 100, Enter: first };
    if (isChord(event) || !Object.hasOwn(shares, event.key)) return;
    event.preventDefault();
    set(shares[event.key]);
  });
}

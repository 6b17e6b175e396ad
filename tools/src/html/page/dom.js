// Small helpers for the document. Text goes in as text nodes only, never as markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} className @param {() => void} onClick @param {(Node | string)[]} children */
export function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** A square in one of the style sheet's colours. @param {string} colour */
export function swatch(colour) {
  const made = element("i", "swatch");
  made.style.background = `var(--${colour})`;
  return made;
}

/** Clears a canvas, and sizes it for the screen's pixels. @param {HTMLCanvasElement} canvas */
export function blank(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  pen.font = `${style.fontSize} ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height, colour: (/** @type {string} */ name) => style.getPropertyValue(`--${name}`) };
}

/** @param {string} name @param {(Node | string)[]} values */
export function fact(name, ...values) {
  return element("div", "fact", element("span", "muted", name, " "), element("span", "", ...values));
}

/** Shows the tooltip beside a point of the window. @param {number} x @param {number} y @param {Node[]} contents */
export function showTip(x, y, contents) {
  const tip = byId("tip");
  tip.replaceChildren(...contents);
  tip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const below = y + 18 + tip.offsetHeight < clientHeight;
  const left = Math.max(4, Math.min(x + 12, clientWidth - tip.offsetWidth - 4));
  tip.style.transform = `translate(${left}px, ${Math.max(4, below ? y + 18 : y - 12 - tip.offsetHeight)}px)`;
}

export function hideTip() {
  byId("tip").hidden = true;
}

/** Whether a key is the browser's or the system's to handle. @param {KeyboardEvent} event */
export function isChord(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}

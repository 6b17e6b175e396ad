// The flame graph: a canvas the size of its window, which draws the rows scrolled into view.

import { Box } from "./boxes.js";
import { data } from "./data.js";
import { blank, byId, element, fact, hideTip, isChord, showTip, swatch } from "./dom.js";
import { estimate, percent } from "./format.js";
import { graphOf } from "./zoom.js";

/** @import { Estimate, Sums } from "./sums.js" */
/** @import { Zoom } from "./zoom.js" */
/** @typedef {{box: Box, x: number, width: number}} Placed */

const ROW = 19;
const THINNEST = 0.4;
/** Rows laid out below the window, so that there is somewhere to scroll to. */
const ROWS_AHEAD = 100;
const MOST_LISTED = 12;

export class Flame {
  #scroller = byId("flame-scroller");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  /** @type {Placed[][]} By depth. */
  #rows = [];
  /** @type {Placed[]} Runs of boxes too thin to draw. Left blank, they would look like self time. */
  #crowds = [];
  /** @type {boolean[] | null} By frame. */
  #matches = null;
  /** @type {Box | undefined} */
  #hovered;
  #selected = -1;
  /** What `#root` was made from. */
  #graph;
  #root;
  /** @type {Box | null} The zoom of the graph that is the other way up. */
  #scope = null;
  #zoom;
  /** Where the keyboard is. */
  #cursor;
  #mustScrollToZoom = false;

  /** @param {Sums} sums @param {(box: Box) => void} onZoom */
  constructor(sums, onZoom) {
    this.onZoom = onZoom;
    this.#graph = { sums, inverted: false, otherPath: "" };
    this.#root = this.#zoom = this.#cursor = Box.root(sums, false);
    const canvas = this.#canvas;
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", () => this.#hover(null));
    canvas.addEventListener("click", (event) => {
      const box = this.#boxAt(event);
      if (box) onZoom(box);
    });
    canvas.addEventListener("keydown", (event) => this.#press(event));
    for (const change of ["focus", "blur"]) canvas.addEventListener(change, () => this.#hover(null));
    this.#scroller.addEventListener("scroll", () => this.draw());
  }

  /** A metric or a range can lack the end of a zoom's path. @param {Sums} sums @param {boolean} inverted @param {Zoom} zoom */
  show(sums, inverted, { down, up }) {
    const [path, otherPath] = inverted ? [up, down] : [down, up];
    const [before, depth] = [this.#graph, this.#zoom.depth];
    const isReshaped = sums.tree !== before.sums.tree || inverted !== before.inverted;
    this.#graph = { sums, inverted, otherPath: String(otherPath) };
    if (isReshaped || sums !== before.sums || this.#graph.otherPath !== before.otherPath) {
      ({ root: this.#root, scope: this.#scope } = graphOf(sums, inverted, otherPath));
    }
    if (isReshaped) this.#scroller.scrollTop = 0;
    this.#zoom = this.#cursor = this.#root.follow(path);
    this.#mustScrollToZoom = isReshaped || this.#zoom.depth !== depth;
    hideTip();
  }

  get isZoomed() {
    return Boolean(this.#zoom.parent ?? this.#scope);
  }

  /** By stack, whether the zoom holds it. */
  zoomedStacks() {
    const inScope = this.#scope?.stacks();
    return this.#zoom.stacks().map((isHeld, stack) => isHeld & (inScope?.[stack] ?? 1));
  }

  /** @param {boolean[] | null} matches @param {number} selected */
  mark(matches, selected) {
    this.#matches = matches;
    this.#selected = selected;
    this.draw();
  }

  /** @param {Box} box */
  #name(box) {
    if (box.parent || !this.#scope) return box.text;
    const [first, ...callers] = this.#scope.path();
    if (box.leaves) return `all under ${this.#scope.text}`;
    return `all that ends in ${first.text}${callers.length ? `, by way of ${this.#scope.text}` : ""}`;
  }

  #describeZoom() {
    const names = [this.#zoom, this.#scope].filter((box) => box?.parent).map((box) => box?.text);
    return names.length ? `${names.join(", within ")}: ${this.#figure(this.#zoom.total)}` : "";
  }

  #scrollToZoom() {
    const { scrollTop, clientHeight } = this.#scroller;
    const top = this.#zoom.depth * ROW;
    this.#mustScrollToZoom = false;
    if (scrollTop <= top && top + ROW <= scrollTop + clientHeight) return;
    byId("flame-height").style.height = `${top + clientHeight}px`;
    this.#scroller.scrollTop = top - 2 * ROW;
  }

  draw() {
    if (this.#mustScrollToZoom) this.#scrollToZoom();
    const { scrollTop, clientHeight } = this.#scroller;
    this.#canvas.style.height = `${clientHeight}px`;
    const [first, last] = [Math.floor(scrollTop / ROW), Math.ceil((scrollTop + clientHeight) / ROW)];
    this.#layOut(last + ROWS_AHEAD);
    byId("flame-height").style.height = `${(this.#rows.length + 1) * ROW}px`;
    byId("unzoom").hidden = !this.isZoomed;
    byId("zoomed").textContent = this.#describeZoom();

    const { pen, width, height, colour } = blank(this.#canvas);
    if (this.#root.total.value === 0) {
      pen.fillStyle = colour("muted");
      pen.textAlign = "center";
      pen.fillText("Nothing was recorded for this metric here.", width / 2, Math.min(height / 2, 60));
      return;
    }
    pen.fillStyle = colour("line");
    for (const { box, x, width } of this.#crowds) pen.fillRect(x, box.depth * ROW - scrollTop, width, ROW - 1);
    const hasKeyboard = this.#canvas.matches(":focus-visible");
    for (const placed of this.#rows.slice(first, last).flat()) {
      const { box, x, width } = placed;
      const y = box.depth * ROW - scrollTop;
      const isMatch = box.frames.some((frame) => this.#matches?.[frame]);
      const isDim = this.#matches ? !isMatch : box.depth < this.#zoom.depth;
      pen.globalAlpha = isDim ? 0.35 : 1;
      pen.fillStyle = colour(isMatch ? "match" : box.colour);
      if (width > 6) {
        pen.beginPath();
        pen.roundRect(x, y, width - 1, ROW - 1, 2);
        pen.fill();
      } else {
        pen.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
      }
      pen.globalAlpha = isDim ? 0.7 : 1;
      pen.fillStyle = pen.strokeStyle = colour("text");
      if (width > 24) pen.fillText(this.#fit(pen, box, width - 9), x + 4, y + ROW / 2);
      const isCursor = hasKeyboard && box === this.#cursor;
      if (isCursor || box === this.#hovered || (width > 3 && box.frames.includes(this.#selected))) {
        pen.lineWidth = isCursor ? 2.5 : 1;
        pen.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW - 2);
      }
    }
  }

  /** @param {number} deepest */
  #layOut(deepest) {
    const zoom = this.#zoom;
    const width = this.#canvas.clientWidth;
    const scale = width / zoom.total.value;
    this.#rows = [this.#root, ...zoom.path()].map((box) => [{ box, x: 0, width }]);
    this.#crowds = [];
    while (this.#rows.length < deepest) {
      const row = [];
      for (const { box: parent } of this.#rows[this.#rows.length - 1]) {
        for (const box of parent.children) {
          const placed = { box, x: (box.offset - zoom.offset) * scale, width: box.total.value * scale };
          if (placed.width >= THINNEST) {
            row.push(placed);
            continue;
          }
          const last = parent.children[parent.children.length - 1];
          this.#crowds.push({ ...placed, width: (last.offset + last.total.value - box.offset) * scale });
          break;
        }
      }
      if (!row.length) break;
      this.#rows.push(row);
    }
  }

  /** As much of a box's text as fits. @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} width */
  #fit(pen, box, width) {
    const labels = box.parent ? box.labels : [this.#name(box)];
    const whole = labels.find((label) => pen.measureText(label).width <= width);
    if (whole) return whole;
    const name = labels[labels.length - 1];
    const needed = pen.measureText(name).width;
    let length = Math.floor((name.length * width) / needed);
    while (length > 0 && pen.measureText(`${name.slice(0, length)}…`).width > width) length--;
    return length > 1 ? `${name.slice(0, length)}…` : "";
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    if (this.#root.total.value === 0) return undefined;
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)];
    return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.box;
  }

  /** @param {PointerEvent | null} event */
  #hover(event) {
    const box = event ? this.#boxAt(event) : undefined;
    if (event && box) showTip(event.clientX, event.clientY, this.#describe(box));
    else hideTip();
    if (event && box === this.#hovered) return;
    this.#hovered = box;
    this.#canvas.classList.toggle("pointing", Boolean(box));
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (isChord(event)) return;
    const cursor = this.#cursor;
    const row = (this.#rows[cursor.depth] ?? []).map(({ box }) => box);
    const isAboveZoom = cursor.depth < this.#zoom.depth;
    /** @type {Record<string, () => Box | null | undefined>} */
    const moves = {
      ArrowUp: () => cursor.parent,
      ArrowDown: () => (isAboveZoom ? this.#rows[cursor.depth + 1][0].box : cursor.children[0]),
      ArrowLeft: () => row[row.indexOf(cursor) - 1],
      ArrowRight: () => (row.includes(cursor) ? row[row.indexOf(cursor) + 1] : null),
      Enter: () => (this.onZoom(cursor), this.#zoom),
    };
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    const box = (this.#cursor = moves[event.key]() ?? cursor);

    const scroller = this.#scroller;
    const top = box.depth * ROW;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + 2 * ROW - scroller.clientHeight));
    this.draw();
    const corner = this.#canvas.getBoundingClientRect();
    const x = this.#rows[box.depth]?.find((placed) => placed.box === box)?.x ?? 0;
    showTip(corner.left + x, corner.top + top - scroller.scrollTop + 4, this.#describe(box));
    byId("spoken").textContent = `${this.#name(box)}: ${this.#figure(box.total)}`;
  }

  /** @param {Estimate} figure */
  #figure(figure) {
    const { unit, whole } = this.#root.sums;
    return `${estimate(figure, unit)} (${percent(figure.value, whole.value)})`;
  }

  /** @param {Box} box */
  #describe(box) {
    const { self, total, compiled } = box;
    const lines = [element("div", "heading", swatch(box.colour), this.#name(box)), fact("Total", this.#figure(total))];
    if (self) lines.push(fact("Self", this.#figure(self)));
    if (compiled) lines.push(fact("Compiled", `${percent(compiled, total.value)} of its total`));
    const callers = box.frames.slice(0, -1).map((frame) => element("div", "", data.frames[frame].text));
    if (callers.length) lines.push(fact("Through", ...callers.slice(0, MOST_LISTED), callers.length > MOST_LISTED ? "…" : ""));
    if (total.variance > 0) lines.push(element("div", "muted", "Estimated from samples; ± is the 95% margin."));
    return lines;
  }
}

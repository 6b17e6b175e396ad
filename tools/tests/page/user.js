// What a user does to the page and sees of it, in either browser.

import assert from "node:assert/strict";

const ROW = 19;

export async function setSize(page, width, height) {
  await page.setViewport({ width, height }).catch((error) => {
    // Firefox 140 takes the size, and knows no orientation.
    if (!error.message.includes("setScreenOrientationOverride")) throw error;
  });
}

export class User {
  constructor(page, browser) {
    this.page = page;
    this.browser = browser;
  }

  /** Of the visible elements. */
  async text(selector) {
    const read = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility()).map((it) => it.innerText);
    return (await this.page.evaluate(read, selector)).join(" ").replace(/\s+/g, " ").trim();
  }

  async sees(selector, expected) {
    const check = expected instanceof RegExp ? assert.match : assert.equal;
    check(await this.text(selector), expected);
  }

  /** A table's rows, each with bars between its cells. */
  rows(selector) {
    const read = (selector) => [...document.querySelectorAll(selector)].map((row) => [...row.cells].map((cell) => cell.textContent).join("|"));
    return this.page.evaluate(read, `${selector} tr`);
  }

  async seesRows(selector, expected) {
    assert.deepEqual(await this.rows(selector), expected);
  }

  property(selector, name) {
    return this.page.evaluate((selector, name) => document.querySelector(selector)[name], selector, name);
  }

  count(selector) {
    return this.page.evaluate((selector) => document.querySelectorAll(selector).length, selector);
  }

  /** Where the first such element is that holds `text`. */
  place(selector, text = "", scrolls = false) {
    const find = (selector, text, scrolls) => {
      const found = [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(text));
      if (scrolls) found.scrollIntoView({ block: "nearest" });
      return found.getBoundingClientRect().toJSON();
    };
    return this.page.evaluate(find, selector, text, scrolls);
  }

  /** Whether the start of an element is neither covered nor scrolled away. */
  isInView(selector) {
    return this.page.evaluate((selector) => {
      const found = document.querySelector(selector);
      const { left, top, bottom } = found.getBoundingClientRect();
      return [top + 2, bottom - 2].every((y) => found.contains(document.elementFromPoint(left + 4, y)));
    }, selector);
  }

  async clicks(selector, text) {
    const { x, y, width, height } = await this.place(selector, text, true);
    assert.ok(width > 0, `${selector} is hidden`);
    await this.page.mouse.click(Math.round(x + width / 2), Math.round(y + height / 2));
  }

  /** A key can have one modifier, as in `Shift+ArrowLeft`. */
  async presses(...keys) {
    for (const [key, modifier] of keys.map((key) => key.split("+").reverse())) {
      if (modifier) await this.page.keyboard.down(modifier);
      await this.page.keyboard.press(key);
      if (modifier) await this.page.keyboard.up(modifier);
    }
  }

  /** Pastes into a field, or chooses from a menu. */
  async enters(selector, value) {
    const enter = (selector, value) => {
      const field = document.querySelector(selector);
      field.focus();
      field.value = value;
      for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind));
    };
    await this.page.evaluate(enter, selector, value);
  }

  picksMetric(name) {
    return this.enters("#metric", name);
  }

  picksFunction(name) {
    return this.clicks("#functions tr", name);
  }

  /** The address's fragment, in a readable form. */
  async fragment() {
    return decodeURIComponent((await this.page.evaluate(() => location.hash.slice(1))).replaceAll("+", " "));
  }

  /** To a fragment, or by a number of steps through the history. */
  async goes(where) {
    const go = (where) => {
      const arrival = new Promise((resolve) => addEventListener("hashchange", () => resolve(), { once: true }));
      if (typeof where === "number") history.go(where);
      else location.hash = where;
      return arrival;
    };
    await this.page.evaluate(go, where);
  }

  async resizesWindow(width, height) {
    await setSize(this.page, width, height);
    await this.waitsForPaint();
  }

  async waitsForPaint() {
    await this.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve()))));
  }

  /** `across` is a share of the flame graph's width. */
  async pointsAt(across, row) {
    const { x, y, width } = await this.place("#flame");
    // Firefox drops a move to where the pointer is already.
    for (const down of [0.4, 0.5]) await this.page.mouse.move(Math.round(x + across * width), Math.round(y + (row + down) * ROW));
  }

  async clicksAt(across, row) {
    await this.pointsAt(across, row);
    await this.page.mouse.down();
    await this.page.mouse.up();
  }

  /** Which of the style sheet's colours the flame graph has there, just below the text. */
  colourAt(across, row) {
    const read = (across, y) => {
      const canvas = document.getElementById("flame");
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(canvas, -Math.round(across * canvas.width), -y);
      const pixel = [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
      const hex = `#${pixel.map((part) => part.toString(16).padStart(2, "0")).join("")}`;
      const names = ["lua", "trace", "builtin", "native", "collector", "other", "match"];
      return names.find((name) => getComputedStyle(canvas).getPropertyValue(`--${name}`) === hex);
    };
    return this.page.evaluate(read, across, row * ROW + 16);
  }

  async pointsAtTime(across) {
    const { x, y, width } = await this.place("#timeline");
    await this.page.mouse.move(Math.round(x + across * width), Math.round(y + 40));
  }

  /** Over the timeline. */
  async drags(from, to) {
    await this.pointsAtTime(from);
    await this.page.mouse.down();
    await this.pointsAtTime(to);
    await this.page.mouse.up();
  }

  async dragsBy(selector, right, down) {
    const { x, y, width, height } = await this.place(selector);
    const [left, top] = [x + width / 2, y + height / 2].map(Math.round);
    await this.page.mouse.move(left, top);
    await this.page.mouse.down();
    await this.page.mouse.move(left + right, top + down);
    await this.page.mouse.up();
  }
}

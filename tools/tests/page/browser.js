// Opens the page that PAGE names in headless Chromium, as a user with no network would.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const ROW = 19;

function findChromium() {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  return paths.find(existsSync) ?? assert.fail("chromium is not on PATH; scripts/test installs it");
}

/** Runs `steps`, and fails if the page logged anything or asked for any other file meanwhile. */
export async function withPage(steps, options = {}) {
  const browser = await chromium.launch({ executablePath: findChromium() });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true, ...options });
    page.setDefaultTimeout(120_000);
    const url = pathToFileURL(process.env.PAGE).href;
    const complaints = [];
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.stack));
    page.on("request", (request) => request.url() === url || complaints.push(request.url()));
    await page.goto(url);
    assert.deepEqual(complaints, []);
    await steps(new User(page));
    assert.deepEqual(complaints, []);
  } finally {
    await browser.close();
  }
}

class User {
  constructor(page) {
    this.page = page;
  }

  async sees(selector, expected) {
    const text = (await this.page.locator(selector).filter({ visible: true }).allInnerTexts()).join(" ");
    const check = expected instanceof RegExp ? assert.match : assert.equal;
    check(text.replace(/\s+/g, " ").trim(), expected);
  }

  /** A table's rows, each with bars between its cells. */
  rows(selector) {
    const read = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent).join("|"));
    return this.page.locator(`${selector} tr`).evaluateAll(read);
  }

  async seesRows(selector, expected) {
    assert.deepEqual(await this.rows(selector), expected);
  }

  async presses(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  async picksMetric(name) {
    await this.page.selectOption("#metric", name);
  }

  async picksFunction(name) {
    await this.page.locator("#functions tr", { hasText: name }).first().click();
  }

  /** `across` is a share of the flame graph's width. */
  async pointsAt(across, row) {
    const { x, y, width } = await this.page.locator("#flame").boundingBox();
    await this.page.mouse.move(x + across * width, y + (row + 0.5) * ROW);
  }

  async clicksAt(across, row) {
    await this.pointsAt(across, row);
    await this.page.mouse.down();
    await this.page.mouse.up();
  }

  /** Which of the style sheet's colours the flame graph has there, just below the text. */
  colourAt(across, row) {
    const read = (canvas, [across, y]) => {
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(canvas, -Math.round(across * canvas.width), -y);
      const pixel = [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
      const hex = `#${pixel.map((part) => part.toString(16).padStart(2, "0")).join("")}`;
      const names = ["lua", "trace", "builtin", "native", "collector", "other", "match"];
      return names.find((name) => getComputedStyle(canvas).getPropertyValue(`--${name}`) === hex);
    };
    return this.page.locator("#flame").evaluate(read, [across, row * ROW + 16]);
  }

  async pointsAtTime(across) {
    const { x, y, width } = await this.page.locator("#timeline").boundingBox();
    await this.page.mouse.move(x + across * width, y + 40);
  }

  async drags(from, to) {
    await this.pointsAtTime(from);
    await this.page.mouse.down();
    await this.pointsAtTime(to);
    await this.page.mouse.up();
  }
}

// The capture is `long_file` in offline/html/mod.rs.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

const focusedText = (user) => user.page.evaluate(() => document.activeElement.closest("#functions button")?.textContent);

async function source(user) {
  await user.sees("#warnings", /Too many distinct stacks, .* under \[folded\], .* of cpu/);
  await user.sees("#source-note", /^Found only by the ending of its path, as .\/app.lua, so/);
  await user.sees("#unselected, #selected", "Hottest long (app.lua:1)");
  await user.sees("#source .hottest .number", "400");
  assert.ok(await user.isInView("#source .hottest"));
  await user.sees("#source tr:has([data-ends='end of long']) .number", "450");
  await user.sees("#source .inside + :not(.inside) .number", "451");
  await user.picksMetric("alloc-bytes");
  await user.sees("#source .hottest .number", "2");
  assert.ok(await user.isInView("#source .defining"));
}

async function table(user) {
  await user.goes("select=a_rather_long_name_149 (app.lua:600)");
  await user.sees("#functions .selected .function", "a_rather_long_name_149 (app.lua:600)");
  assert.ok(await user.isInView("#functions .selected"));
  await user.clicks("#sort-total");
  assert.equal(await user.property("#functions-pane", "scrollTop"), 0);
  await user.clicks("#clear-selection");
  await user.sees("#functions .selected, #unselected, #selected", "Hottest long (app.lua:1)");

  await user.presses("f", ...Array(20).fill("ArrowDown"));
  const focused = await focusedText(user);
  await user.sees("#selected", focused);
  assert.ok((await user.property("#functions-pane", "scrollTop")) > 0);
  await user.presses("m");
  assert.equal(await user.property("#functions-pane", "scrollTop"), 0);
  assert.equal(await focusedText(user), focused);
  await user.presses("Escape");
  await user.sees("#functions .selected, #clear-selection", "");
}

async function sizes(user) {
  await user.resizesWindow(1024, 768);
  const isCut = (names) => [...document.querySelectorAll(names)].some((name) => name.scrollWidth > name.clientWidth);
  assert.equal(await user.page.evaluate(isCut, "#functions .name"), false);

  for (const [bar, panel, side, by, more] of [
    ["#functions-share", "#functions-panel", "width", [-100, 0], "ArrowRight"],
    ["#flame-share", "#flame-panel", "height", [0, -100], "ArrowDown"],
  ]) {
    const size = async () => (await user.place(panel))[side];
    const first = await size();
    await user.dragsBy(bar, ...by);
    const dragged = await size();
    assert.ok(Math.abs(dragged - (first - 100)) < 2, `${panel} went from ${first} to ${dragged}`);
    await user.presses(more);
    assert.ok((await size()) > dragged + 15);
    await user.presses("Enter");
    assert.equal(await size(), first);
  }
  await user.presses("End");
  await user.waitsForPaint();
  assert.equal(await user.property("#flame", "height"), await user.property("#flame-scroller", "clientHeight"));
}

await withPage(source, table, sizes);

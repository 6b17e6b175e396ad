// The capture is `wide_and_deep` in offline/html/mod.rs. This also prints what opening it cost.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

async function printCost({ page }) {
  const opened = await page.evaluate(() => performance.getEntriesByType("navigation")[0].loadEventEnd);
  const session = await page.createCDPSession();
  await session.send("Performance.enable");
  const { metrics } = await session.send("Performance.getMetrics");
  const cpu = metrics.find(({ name }) => name === "ProcessTime").value;
  console.log(`The page had opened after ${Math.round(opened)} ms, and ${cpu.toFixed(2)} s of its process's CPU time.`);
}

await withPage(async (user) => {
  await user.sees("#total", "200 s ±1%");
  if (user.browser === "chromium") await printCost(user);

  await user.clicks("#functions .aside button");
  await user.sees("#functions .aside", "Show more (211 left)");
  await user.clicks("#source .aside button");
  assert.equal((await user.rows("#source")).length, 500);

  await user.enters("#search", "deep");
  await user.sees("#matched", "Matched 100 s ±1% (50.0%)");
  await user.seesRows("#functions", ["100 s ±1%|50.0%|100 s ±1%|50.0%|deep (app.lua:1)"]);
  // A hundredth of the wide stacks end in each leaf.
  await user.enters("#search", "f4_7 (");
  await user.sees("#matched", "Matched 1.00 s ±7% (0.5%)");
  await user.presses("Escape", "Enter", "i", "ArrowDown", "ArrowDown", "Enter");
  await user.sees("#zoomed", "deep (app.lua:1): 100 s ±1% (50.0%)");

  const scrolls = await user.page.evaluate(async () => {
    const scroller = document.getElementById("flame-scroller");
    for (let times = 0; times < 5; times++) {
      scroller.scrollTop = scroller.scrollHeight;
      await new Promise((resolve) => scroller.addEventListener("scroll", resolve, { once: true }));
    }
    return scroller.scrollTop;
  });
  assert.ok(scrolls > 400 * 19, `it scrolled only ${scrolls} pixels`);
});

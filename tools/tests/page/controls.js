// The capture is `two_phases` in offline/html/mod.rs, which says where each figure comes from.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import { address, editedAddress, keptZoom, matchesOutOfSight } from "./sharing.js";

async function flameGraph(user) {
  await user.sees("#title", "tarantool app.lua");
  await user.sees("#warnings", "2 CPU samples dropped");
  await user.sees("#total", "100 ms ±20%");
  await user.pointsAt(0.5, 1);
  await user.sees("#tip", /^dispatch \[tarantool\] Total 100 ms ±20% \(100.0%\) Self 0 us \(0%\) Through main \[/);
  await user.pointsAt(0.2, 3);
  await user.sees("#tip", /^sum \(app.lua:1\) Total 50.0 ms ±28% \(50.0%\) Self 50.0 ms ±28% \(50.0%\) Compiled 80.0% .* Estimated/);

  const places = { native: [0.9, 1], lua: [0.9, 2], trace: [0.3, 3], builtin: [0.72, 5], collector: [0.99, 3] };
  for (const [colour, place] of Object.entries(places)) assert.equal(await user.colourAt(...place), colour);
  await user.sees("#kinds", "Lua compiled builtin native collector other");

  await user.clicksAt(0.6, 3);
  await user.sees("#zoomed", "walk (app.lua:5): 40.0 ms ±31% (40.0%)");
  // The inner call is three quarters of the zoomed width, and nothing is beside it.
  await user.pointsAt(0.73, 4);
  await user.sees("#tip", /^walk \(app.lua:5\) Total 30.0 ms ±36% \(30.0%\) Self 5.00 ms/);
  await user.pointsAt(0.77, 4);
  await user.sees("#tip", "");
  await user.picksMetric("alloc-bytes");
  await user.sees("#zoomed", "walk (app.lua:5): 14.0 KiB (93.3%)");
  await user.picksMetric("cpu");
  await user.clicks("#unzoom");
  await user.sees("#zoomed", "");

  await user.clicks("#invert");
  await user.pointsAt(0.6, 1);
  await user.sees("#tip", /^string.rep \[builtin\] Total 25.0 ms ±40% \(25.0%\) Self 25.0 ms/);
  await user.pointsAt(0.2, 2);
  await user.sees("#tip", /^handle \(app.lua:9\) Total 50.0 ms ±28% \(50.0%\) Estimated/);
  await user.clicks("#invert");

  await user.enters("#detail", "lua");
  await user.pointsAt(0.5, 1);
  await user.sees("#tip", /^handle \(app.lua:9\) Total 100 ms/);
  await user.enters("#detail", "all");
  await user.pointsAt(0.5, 1);
  await user.sees("#tip", /^lj_vm_call \[tarantool\] Total 100 ms/);
  await user.enters("#detail", "mixed");
}

async function search(user) {
  const outcomes = {
    // It recurs, and has a matching callee too.
    "/walk|rep/": "Matched 40.0 ms ±31% (40.0%)",
    "[gc]": "Matched 10.0 ms ±62% (10.0%)",
    "/(/": "Not a valid pattern",
    absent: "No match",
    SUM: "Matched 50.0 ms ±28% (50.0%)",
  };
  for (const [query, outcome] of Object.entries(outcomes)) {
    await user.enters("#search", query);
    await user.sees("#matched", outcome);
  }
  assert.equal(await user.colourAt(0.3, 3), "match");
  await user.sees("#functions .function", "sum (app.lua:1)");
  await user.enters("#search", "");
}

async function tables(user) {
  assert.deepEqual((await user.rows("#functions")).slice(0, 4), [
    "50.0 ms ±28%|50.0%|50.0 ms ±28%|50.0%|sum (app.lua:1)",
    "25.0 ms ±40%|25.0%|25.0 ms ±40%|25.0%|string.rep [builtin]",
    "15.0 ms ±51%|15.0%|40.0 ms ±31%|40.0%|walk (app.lua:5)",
    "10.0 ms ±62%|10.0%|10.0 ms ±62%|10.0%|[GC]",
  ]);
  await user.clicks("#sort-total");
  await user.sees("#functions .function", /^main .* dispatch .* handle .* sum .* walk .* string.rep .* \[GC\]$/);
  await user.clicks("#sort-total");
  await user.sees("#functions .function", /^\[GC\] string.rep/);
  await user.clicks("#sort-name");
  await user.sees("#functions .function", /dispatch .* handle .* main .* string.rep .* sum .* walk/);
  await user.clicks("#sort-self");

  await user.picksFunction("walk");
  assert.deepEqual((await user.rows("#source")).filter((row) => !row.startsWith("|||")), [
    "50.0 ms ±28%|50.0 ms ±28%|50.0%|2|\treturn a + b",
    "15.0 ms ±51%|40.0 ms ±31%|40.0%|6|  return walk(n - 1) .. (\"\\n\"):rep(n)",
    "|100 ms ±20%|100.0%|10|  return sum(1, 2), walk(2) -- </script>",
  ]);
  await user.sees("#source-note", "");
  await user.clicks("#show-calls");
  await user.seesRows("#callers", ["40.0 ms ±31%|40.0%|handle (app.lua:9)", "30.0 ms ±36%|30.0%|walk (app.lua:5)"]);
  await user.seesRows("#callees", ["30.0 ms ±36%|30.0%|walk (app.lua:5)", "25.0 ms ±40%|25.0%|string.rep [builtin]"]);
  await user.clicks("#callers tr");
  await user.sees("#selected", "handle (app.lua:9)");
}

async function metricsAndRanges(user) {
  const seesTotals = async (totals) => {
    for (const [metric, total] of Object.entries(totals)) {
      await user.picksMetric(metric);
      await user.sees("#total, #scope", total);
    }
  };
  await seesTotals({ "alloc-bytes": "15.0 KiB", "alloc-count": "4", "live-bytes": "23.0 KiB", "live-count": "4" });
  await seesTotals({ "peak-bytes": "27.0 KiB", "retained-bytes": "19.0 KiB" });

  await user.pointsAtTime(0.251);
  await user.sees("#tip", /CPU about 50.0 ms compiled 80.0% interpreted 20.0% Allocated 1.00 KiB .* Heap up to 1.00 MiB Collections 0$/);
  await user.pointsAtTime(0.5);
  await user.sees("#tip", /Allocated 0 B \(0 B\/s\) Heap up to 1.00 MiB Collections 0$/);
  await user.pointsAtTime(0.751);
  await user.sees("#tip", /Heap up to 3.00 MiB Collections 1$/);

  await user.drags(0.501, 0.999);
  const late = "from 0.512 s to 1.024 s";
  await seesTotals({
    "alloc-bytes": `14.0 KiB ${late}`,
    "live-bytes": `6.00 KiB in blocks allocated ${late}`,
    "retained-bytes": `2.00 KiB in blocks allocated ${late}`,
    "peak-bytes": "27.0 KiB for the whole recording: a range does not apply to this metric",
    cpu: `50.0 ms ±28% ${late}`,
  });
  await user.sees("#functions .function", /^string.rep (?!.*sum)/);
  await user.pointsAt(0.2, 3);
  await user.sees("#tip", /^walk \(app.lua:5\) Total 40.0 ms ±31% \(80.0%\)/);

  // The block from before the recording is in no range.
  await user.drags(0.499, 0);
  await seesTotals({ "retained-bytes": "1.00 KiB in blocks allocated from 0.000 s to 0.512 s" });
  await user.clicks("#clear-range");
  await seesTotals({ cpu: "100 ms ±20%" });
}

async function keyboard(user) {
  await user.presses("g", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  await user.sees("#zoomed", "walk (app.lua:5): 40.0 ms ±31% (40.0%)");
  await user.presses("/", "r", "e", "p");
  await user.sees("#matched", "Matched 25.0 ms ±40% (25.0%)");
  await user.presses("Enter", "t", "ArrowRight", "Shift+ArrowRight", "ArrowRight");
  await user.sees("#total, #scope", "0 us from 0.024 s to 0.072 s");
  await user.presses("Escape", "Escape", "Escape");
  await user.sees("#total, #scope, #matched, #zoomed", "100 ms ±20%");
  await user.presses("f", "ArrowDown");
  await user.sees("#selected", "string.rep [builtin]");
  await user.presses("m");
  await user.sees("#total", "15.0 KiB");
  await user.presses("?");
  await user.sees("#help h2", "Keys Terms");
  await user.presses("Escape");
}

async function appearance(user) {
  const scheme = () => user.page.evaluate(() => getComputedStyle(document.documentElement).colorScheme);
  assert.equal(await scheme(), "dark");
  await user.presses("d");
  assert.equal(await scheme(), "light");
  assert.equal(await user.colourAt(0.9, 2), "lua");
  await user.resizesWindow(360, 700);
  // A scroll bar can take some of the window's width.
  const overflow = () => [innerWidth, document.documentElement.scrollWidth - document.documentElement.clientWidth];
  assert.deepEqual(await user.page.evaluate(overflow), [360, 0]);
}

async function everyControl(user) {
  for (const part of [flameGraph, search, tables, metricsAndRanges, keyboard, appearance]) await part(user);
}

await withPage(address, editedAddress, keptZoom, matchesOutOfSight, everyControl);

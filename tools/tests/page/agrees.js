// The page's table against `ljprof report --json`, which is in report.json, for every metric.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { quantity } from "../../src/html/page/format.js";
import { withPage } from "./browser.js";

const { metrics } = JSON.parse(readFileSync("report.json"));

/** The report rounds to whole units, and the page each of its terms, which can tip the last digit. */
function assertShows(cell, value, unit) {
  const near = [-0.6, 0, 0.6].map((error) => quantity(value + error, unit));
  assert.ok(near.includes(cell.replace(/ ±.*/, "") || quantity(0, unit)), `${cell} is not ${value} ${unit}`);
}

await withPage(async (user) => {
  let compared = 0;
  for (const [metric, { total, functions }] of Object.entries(metrics)) {
    const unit = ["cpu", "wait", "wall"].includes(metric) ? "microseconds" : metric.endsWith("bytes") ? "bytes" : "blocks";
    await user.picksMetric(metric);
    assertShows(await user.text("#total"), total, unit);
    for (const row of total ? await user.rows("#functions") : []) {
      const [self, , inclusive, , frame] = row.split("|");
      if (frame === undefined) continue;
      const reported = functions.find((row) => row.frame === frame) ?? assert.fail(`${frame} is not reported`);
      assertShows(self, reported.self, unit);
      assertShows(inclusive, reported.total, unit);
      compared++;
    }
  }
  assert.ok(compared > 0);
  await user.sees("#selected", new RegExp(process.env.HEAVIEST));
});

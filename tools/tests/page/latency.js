// The capture is tests/samples/v2.ljprof, and the page opens split by fiber.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

async function labels(user) {
  assert.equal(await user.property("#group", "value"), "fiber");
  await user.sees("#functions", /fiber=janitor/);
  await user.presses("l");
  await user.sees("#functions", /procedure=list;\\x1b<b>/);
  assert.match(await user.fragment(), /group=procedure/);
  await user.sees("#total", /^100 ms/);
  await user.presses("l");
  assert.doesNotMatch(await user.text("#functions"), /=/);
  await user.goes("group=procedure&metric=wait&search=procedure%3Dbuy");
  await user.sees("#matched", /250 ms/);
}

async function stalls(user) {
  await user.goes("metric=wait");
  await user.pointsAtTime(0.7);
  await user.sees("#tip", /200 ms, blocked.*resolve.*fiber=janitor/);
  await user.drags(0.7, 0.7);
  await user.sees("#scope", "from 0.600 s to 0.800 s");
  await user.sees("#total", /^400 ms/);
  await user.presses("s");
  await user.sees("#scope", "from 0.930 s to 1.000 s");
}

await withPage(labels, stalls);

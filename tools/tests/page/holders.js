// The capture is tests/samples/v2.ljheap.

import { withPage } from "./browser.js";

async function holders(user) {
  await user.sees("#total", /^15\.6 KiB/);
  await user.sees("#functions", /cache.*upvalue log;\\x1b<b>/s);
  await user.goes("search=cache");
  await user.sees("#matched", /9\.96 KiB/);
}

await withPage(holders);

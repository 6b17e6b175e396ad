// Every text of the capture is `ODD` of offline/html/mod.rs.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

const SHOWN = String.raw`</script><!--<img src=x>"';\n\x1b[2Jимя\xff`;

await withPage(async (user) => {
  await user.sees("#title", `tarantool ${SHOWN}`);
  await user.sees("#facts", /<img src=x>/);
  await user.sees("#functions .function, #selected", `${SHOWN} (${SHOWN}:1) ${SHOWN} (${SHOWN}:1)`);
  await user.sees("#source-name", SHOWN);
  await user.enters("#search", `"';\\n\\x1b[2JИМЯ`);
  await user.sees("#matched", /\(100.0%\)$/);
  await user.clicksAt(0.5, 1);
  await user.page.reload();
  await user.sees("#link-note, #zoomed", `${SHOWN} (${SHOWN}:1): 1.00 ms ±196% (100.0%)`);
  await user.sees("#matched", /\(100.0%\)$/);
  await user.pointsAt(0.4, 1);
  await user.sees("#tip .heading", `${SHOWN} (${SHOWN}:1)`);
  assert.equal(await user.count("img"), 0);
  assert.equal(await user.count("script"), 2);
  const policy = await user.property("meta[http-equiv=Content-Security-Policy]", "content");
  assert.match(policy, /^default-src 'none'; script-src 'sha256-[^' ]+'; style-src 'sha256-[^' ]+';/);
});

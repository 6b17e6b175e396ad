// The parts of controls.js that keep a view: in the address, and across Invert and Frames.

import assert from "node:assert/strict";

const WALK = "walk (app.lua:5): 40.0 ms ±31% (40.0%)";

async function wholeView(user) {
  const values = ["#metric", "#detail", "#search"].map((field) => user.property(field, "value"));
  const texts = user.text('#total, #scope, #zoomed, #matched, #functions, #details, .selected, [aria-pressed="true"], #link-note');
  return Promise.all([...values, texts]);
}

export async function address(user) {
  const steps = [
    () => user.clicksAt(0.6, 3),
    () => user.enters("#detail", "lua"),
    () => user.picksMetric("alloc-bytes"),
    () => user.drags(0.501, 0.999),
    () => user.clicks("#invert"),
    () => user.clicksAt(0.5, 1),
    () => user.clicks("#sort-name"),
    () => user.clicks("#show-calls"),
    () => user.presses("/", "w", "a", "l"),
  ];
  const views = [await wholeView(user)];
  for (const step of steps) {
    await step();
    views.push(await wholeView(user));
  }
  assert.equal(
    await user.fragment(),
    "metric=alloc-bytes&frames=lua&invert=1&range=0.512-1.024&search=wal&sort=name&tab=calls&select=walk (app.lua:5)" +
      "&zoom=handle (app.lua:9)&zoom=walk (app.lua:5)&leaf=walk (app.lua:5)",
  );
  for (const view of [...views].reverse().slice(1)) {
    await user.goes(-1);
    assert.deepEqual(await wholeView(user), view);
  }
  await user.goes(steps.length);
  assert.deepEqual(await wholeView(user), views.at(-1));
  await user.page.reload();
  assert.deepEqual(await wholeView(user), views.at(-1));
}

export async function editedAddress(user) {
  const first = await wholeView(user);
  const nonsense = ["metric=constructor", "frames=9", "invert=yes", "sort=__proto__", "tab=x", "select=gone", "select=[trace 1]", "zoom=gone"];
  const ranges = ["9-10", "0.5-0.1", "NaN-1", `${"9".repeat(400)}-1`].map((range) => `range=${range}`);
  for (const field of [...nonsense, ...ranges, `search=${"a".repeat(501)}`, "<img>=1", "__proto__=%"]) {
    await user.goes(field);
    const note = `The link does not fit this page. Left out: ${field.replace(/=[^=]*$/, "")}.`;
    assert.deepEqual(await wholeView(user), [...first.slice(0, -1), `${note} ${first.at(-1)}`]);
  }
  assert.equal(await user.count("img"), 0);

  await user.goes("frames=lua&zoom=handle (app.lua:9)&zoom=gone&range=0.6-99&search=<b>");
  await user.sees("#scope, #matched, #zoomed", "from 0.600 s to 1.024 s No match handle (app.lua:9): 50.0 ms ±28% (100.0%)");
  assert.equal(await user.property("#search", "value"), "<b>");
  await user.goes("search=/(w%2B)%2Balk/");
  await user.sees("#matched", "This pattern may be slow. Enter runs it.");
  await user.presses("Enter");
  await user.sees("#matched, #link-note", "Matched 40.0 ms ±31% (40.0%)");
}

export async function keptZoom(user) {
  await user.clicksAt(0.6, 3);
  for (const frames of ["lua", "all", "mixed"]) {
    await user.enters("#detail", frames);
    await user.sees("#zoomed", WALK);
  }
  await user.clicks("#invert");
  await user.sees("#zoomed", WALK);
  await user.pointsAt(0.5, 0);
  await user.sees("#tip", /^all under walk \(app.lua:5\) Total 40.0 ms/);
  await user.clicksAt(0.6, 1);
  const both = "string.rep [builtin], within walk (app.lua:5): 25.0 ms ±40% (25.0%)";
  await user.sees("#zoomed", both);
  await user.enters("#detail", "lua");
  await user.sees("#zoomed", both);
  await user.clicks("#invert");
  await user.sees("#zoomed", "walk (app.lua:5), within string.rep [builtin]: 25.0 ms ±40% (25.0%)");
  await user.clicks("#unzoom");
  await user.sees("#zoomed", "");

  await user.enters("#detail", "mixed");
  await user.clicksAt(0.5, 1);
  await user.enters("#detail", "lua");
  await user.sees("#zoomed", "");
  await user.enters("#detail", "mixed");
  await user.sees("#zoomed", /^dispatch /);
}

export async function matchesOutOfSight(user) {
  await user.clicksAt(0.6, 3);
  const outcomes = {
    "  walk ": "Matched 40.0 ms ±31% (40.0%)",
    "  ": "",
    sum: "Matched 50.0 ms ±28% (50.0%), all outside the zoom",
    " /rep|GC/ ": "Matched 35.0 ms ±34% (35.0%), 10.0 ms ±62% outside the zoom",
    lj_vm: "No match in these frames; 100 ms ±20% in hidden frames",
  };
  for (const [query, outcome] of Object.entries(outcomes)) {
    await user.enters("#search", query);
    await user.sees("#matched", outcome);
  }
  await user.enters("#detail", "all");
  await user.sees("#matched", "Matched 100 ms ±20% (100.0%), 60.0 ms ±26% outside the zoom");
}

//! A program whose stacks never repeat.

use ljprof_core::event::Event;

use crate::harness::Host;

const PATHS: usize = 30_000;
const DEPTH: usize = 100;

test_on!([tarantool, luajit]: ever_new_stacks_are_folded);
fn ever_new_stacks_are_folded(host: &Host) {
    let script = host.script("tests/hosts/lua/varied_paths.lua");
    let script = script.args([PATHS, DEPTH].map(|number| number.to_string()));
    let outcome = script.env("LJPROF_MEM_INTERVAL", "16KiB").run();
    let capture = outcome.capture();
    let frames = capture.count(|event| matches!(event, Event::Stack { .. }));
    // Each of the two sources has its allowance, and the pipeline defines some frames again.
    let allowed = 2.0 * (500_000.0 + 20_000.0 * outcome.wall_seconds);
    println!("{frames} frames defined, of {} on the paths", PATHS * DEPTH);
    assert!((frames as f64) < allowed, "{frames} frames in {} s", outcome.wall_seconds);

    let stacks = capture.folded_with(&["--metric", "alloc-bytes", "--frames", "lua"]);
    let (at_bottom, truth) = (stacks.under("bottom"), (PATHS * 30_000) as f64);
    // On a shared core the pipeline can fall behind, and the report must then account for that.
    let report = capture.json_report();
    let dropped = report["memory"]["dropped_events"].as_f64().unwrap() * 30_000.0;
    assert!(at_bottom < 1.05 * truth, "{at_bottom} bytes of {truth}");
    assert!(at_bottom + dropped > 0.95 * truth, "{at_bottom} and {dropped} bytes of {truth}");
    assert!(stacks.sum(|it| it.frames[0].text == "[folded]" && it.has("bottom")) > 0.3 * truth);
    assert!(stacks.under("steady") > 0.0);
    assert_eq!(stacks.sum(|it| it.has("steady") && it.frames.len() <= DEPTH), 0.0);

    let warnings = report["warnings"].as_array().unwrap();
    assert!(warnings.iter().any(|warning| warning["code"] == "folded-stacks"), "{warnings:?}");
}

use ljprof_core::event::{Event, Interval, Marker, Role, VmState};
use serde_json::{Value, json};

use crate::support::*;

/// Each function's text, self and total.
fn rows(report: &Value, metric: &str) -> Value {
    let functions = report["metrics"][metric]["functions"].as_array().unwrap();
    functions.iter().map(|row| json!([row["frame"], row["self"], row["total"]])).collect()
}

#[test]
fn a_trace_owns_no_self_time() {
    let mut capture = Capture::new();
    capture.samples(3, VmState::Trace, &[lua("f", 1), trace(12)]);
    capture.samples(1, VmState::Collector, &[lua("f", 1), trace(12), marker(Marker::Collector)]);
    assert_eq!(
        rows(&json("", &capture.complete()), "cpu"),
        json!([["f (app.lua:1)", 3000, 4000], ["[GC]", 1000, 1000], ["[trace 12]", 0, 4000]])
    );
}

#[test]
fn a_trace_with_no_lines_says_so_and_keeps_its_time() {
    let mut capture = Capture::new();
    capture.samples(3, VmState::Trace, &[lua("f", 1), trace_without_lines(12)]);
    assert_eq!(
        rows(&json("", &capture.complete()), "cpu"),
        json!([
            ["[trace 12 from app.lua:2, lines unknown]", 3000, 3000],
            ["f (app.lua:1)", 0, 3000]
        ])
    );
}

#[test]
fn recursion_counts_once_in_a_total() {
    let (f, g) = (|| lua("f", 1), || lua("g", 5));
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[f(), g(), f(), g()]);
    capture.samples(2, VmState::LuaFunction, &[g(), f(), f()]);
    capture.samples(4, VmState::LuaFunction, &[f()]);
    assert_eq!(
        rows(&json("", &capture.complete()), "cpu"),
        json!([["f (app.lua:1)", 6000, 7000], ["g (app.lua:5)", 1000, 3000]])
    );
}

#[test]
fn a_busy_overview_fits_a_screen_and_keeps_its_lua_callers() {
    let host: Vec<_> = (0..30).map(|depth| native(&format!("main{depth}"), Role::Plain)).collect();
    let mut capture = Capture::new();
    for line in 0..100 {
        let calls = [&host[..], &[lua("handle", 500), lua("leaf", line)]].concat();
        capture.samples(1, VmState::ALL[line as usize % VmState::ALL.len()], &calls);
        capture.alloc(100, &calls);
    }
    let screen = ljprof("report", &capture.complete()).succeeded();
    assert!(screen.contains("100.0%  handle (app.lua:500)"), "{screen}");
    assert!(!screen.contains("main") && screen.lines().count() <= 40, "{screen}");
}

#[test]
fn memory_reports_say_what_they_cannot_know() {
    let mut capture = Capture::new();
    capture.events.push(Event::VmStarted { vm: VM, version: text("LuaJIT 2.1"), late: true });
    capture.alloc(100, &[lua("f", 1)]);
    let file = capture.complete();

    let screen = ljprof("report", &file).succeeded();
    assert!(screen.contains("no collection seen") && screen.contains("began after the VM"));
    let export = ljprof("export --format folded --metric retained-bytes", &file);
    assert!(
        export.stderr.contains("no collection") && export.stderr.contains("began after the VM")
    );
    assert_eq!(export.succeeded(), "");
    assert_eq!(warning_codes(&json("--metric live-bytes", &file)), ["began-late", "no-collection"]);
    assert_eq!(warning_codes(&json("--metric cpu", &file)), ["no-samples"]);
}

#[test]
fn sampled_figures_carry_their_error() {
    let mut capture = Capture::new();
    capture.meta.memory = Some(Interval::Mean(32 * 1024));
    for _ in 0..100 {
        capture.alloc(64, &[lua("f", 1)]);
    }
    let file = capture.complete();
    // 64 / (1 - exp(-64 / 32768)) is 32,800, and 1.96 / sqrt(100) is 19.6%.
    let table = &json("", &file)["metrics"]["alloc-bytes"];
    assert_eq!(table["total"], 3_280_000);
    assert_eq!(table["total_error"].as_u64().unwrap() * 1000 / 3_280_000, 195);
    for command in ["report", "report --metric alloc-bytes"] {
        let screen = ljprof(command, &file).succeeded();
        assert!(screen.contains("estimated") && screen.contains("3.13 MiB ±20%"), "{screen}");
    }
}

#[test]
fn top_shortens_a_table() {
    let mut capture = Capture::new();
    (1..=3).for_each(|line| capture.samples(line, VmState::Trace, &[lua("f", line as u32)]));
    let file = capture.complete();
    assert_eq!(rows(&json("--top 1", &file), "cpu"), json!([["f (app.lua:3)", 3000, 3000]]));
    let screen = ljprof("report --metric cpu --top 1", &file).succeeded();
    assert!(screen.contains("app.lua:3") && screen.contains("and 2 more"), "{screen}");
}

#[test]
fn a_recording_with_nothing_in_it_still_reports() {
    let outcome = ljprof("report", &Capture::new().complete());
    assert!(outcome.stderr.contains("no CPU samples") && outcome.stderr.contains("no allocations"));
    let screen = outcome.succeeded();
    assert!(screen.contains("0 samples") && !screen.contains("NaN"), "{screen}");
}

#[test]
fn no_estimate_in_the_overview_passes_for_exact() {
    let mut capture = Capture::new();
    capture.meta.memory = Some(Interval::Mean(32 * 1024));
    (0..100).for_each(|_| _ = capture.alloc(64, &[marker(Marker::Unknown)]));
    let screen = ljprof("report", &capture.complete()).succeeded();
    assert!(screen.contains("51,250 ±20%  [unknown]"), "{screen}");
    assert!(screen.contains("Not attributed: 3.13 MiB ±20% [unknown]"), "{screen}");
}

#[test]
fn the_screen_and_the_page_say_that_programs_are_merged() {
    let folder = folder_with(&Capture::new().complete());
    let mut other = Capture::new();
    other.meta.executable = text("/usr/sbin/nginx");
    std::fs::write(folder.path().join("other.ljprof"), other.complete()).unwrap();
    for arguments in ["report .", "html . -o -"] {
        let shown = Outcome::of(&mut command(folder.path(), arguments)).succeeded();
        assert!(shown.contains("tarantool app.lua and other programs"), "{arguments}");
    }
}

#[test]
fn a_pattern_is_shown_as_it_was_typed() {
    let report = json(r"--focus f --ignore ^\[GC\]", &Capture::new().complete());
    assert_eq!(report["filters"], r"--focus f --ignore '^\[GC\]'");
}

#[test]
fn folded_stacks_are_marked_and_warned_of_in_every_view() {
    let mut capture = Capture::new();
    capture.samples(3, VmState::LuaFunction, &[marker(Marker::Folded), lua("f", 1)]);
    capture.samples(1, VmState::LuaFunction, &[marker(Marker::Truncated), lua("f", 1)]);
    let file = capture.complete();
    assert_eq!(folded("", &file), "[folded];f (app.lua:1) 3000\n[truncated];f (app.lua:1) 1000\n");
    assert!(warning_codes(&json("", &file)).contains(&"folded-stacks"));
    for arguments in ["report", "export --format svg", "diff app.ljprof"] {
        let Outcome { stdout, stderr, .. } = ljprof(arguments, &file);
        assert!((stdout + &stderr).contains("75.0% of cpu"), "{arguments}: {stderr}");
    }
}

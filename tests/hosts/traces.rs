//! Compiled code is charged to the lines and functions that it inlines.

use std::collections::BTreeMap;

use crate::harness::{Folded, Host, Launch, assert_near};

fn allocations(launch: Launch) -> Folded {
    launch.env("LJPROF_MEM_INTERVAL", "all").run().capture().lua_lines("alloc-count")
}

/// Counts by whole stack, for the stacks that end in `file`, with no regard to traces.
fn by_stack(folded: &Folded, file: &str) -> BTreeMap<String, f64> {
    let mut counts = BTreeMap::new();
    for stack in
        folded.stacks.iter().filter(|stack| stack.lua_leaf().is_some_and(|leaf| leaf.0 == file))
    {
        let frames =
            stack.frames.iter().filter(|frame| frame.place().is_some() || frame.is_builtin());
        let frames: Vec<_> = frames.map(|frame| frame.text.as_str()).collect();
        *counts.entry(frames.join(";")).or_default() += stack.weight;
    }
    counts
}

fn compiled_share(folded: &Folded) -> f64 {
    folded.sum(|stack| stack.frames.iter().any(|frame| frame.text.starts_with("[trace ")))
        / folded.total()
}

test_on!(with_jit + musl: inlined_allocations_are_on_their_lines);
fn inlined_allocations_are_on_their_lines(host: &Host) {
    let folded = allocations(host.script("tests/workloads/inlined.lua")).of_script("inlined.lua");
    assert!(compiled_share(&folded) > 0.85, "{folded}");
    let counts = by_stack(&folded, "inlined.lua");
    let marked = [
        "main chunk (inlined.lua:18);new_record (inlined.lua:7)",
        "main chunk (inlined.lua:19);new_label (inlined.lua:12)",
        "main chunk (inlined.lua:20)",
    ];
    for stack in marked {
        assert_near(stack, counts[stack], 100_000.0, 1000.0);
    }
    assert!(
        marked.iter().map(|&stack| counts[stack]).sum::<f64>()
            >= 0.99 * counts.values().sum::<f64>()
    );
}

test_on!(main + conda_luajit + no_gc64: allocations_are_where_the_interpreter_makes_them);
fn allocations_are_where_the_interpreter_makes_them(host: &Host) {
    let run = |jit| {
        allocations(host.script("tests/hosts/lua/inlining.lua").arg(jit)).of_script("inlining.lua")
    };
    let (compiled, interpreted) = (run("on"), run("off"));
    assert!(compiled_share(&compiled) > 0.7 && compiled_share(&interpreted) < 0.01, "{compiled}");
    let [compiled, interpreted] =
        [compiled, interpreted].map(|folded| by_stack(&folded, "inlining.lua"));
    for scenario in ["nested", "branches", "escaping", "stitched", "frames", "recursive"] {
        let is_its = |stack: &&String| stack.contains(&format!(";{scenario} ("));
        let count =
            |counts: &BTreeMap<String, f64>, stack| counts.get(stack).copied().unwrap_or(0.0);
        let stacks = || interpreted.keys().filter(is_its);
        let due: f64 = stacks().map(|stack| interpreted[stack]).sum();
        let right: f64 =
            stacks().map(|stack| count(&compiled, stack).min(interpreted[stack])).sum();
        println!("{scenario}: {right} of {due}");
        assert!(
            due > 10_000.0 && right >= 0.99 * due,
            "{scenario}: {right} of {due}\n{compiled:#?}\n{interpreted:#?}"
        );
    }
}

test_on!(main + no_gc64: time_is_split_between_inlined_functions);
fn time_is_split_between_inlined_functions(host: &Host) {
    let cpu = host.script("tests/hosts/lua/unequal.lua").run().capture().folded("cpu");
    let cpu = cpu.of_script("unequal.lua");
    assert!(compiled_share(&cpu) > 0.9, "{cpu}");
    let (light, heavy) = (cpu.under("light"), cpu.under("heavy"));
    assert!(light + heavy > 0.85 * cpu.total(), "{cpu}");
    assert_near("the share of heavy", 100.0 * heavy / (light + heavy), 75.0, 10.0);
}

test_on!([luajit, newest]: traces_older_than_the_recording_have_their_lines);
fn traces_older_than_the_recording_have_their_lines(host: &Host) {
    let script = "
        local function make(i) return { i } end
        local function fill(t) for i = 1, 10000 do t[1] = make(i) end end
        fill({ 0 })
        assert(require('ljprof').start({ mem_interval = 'all' }))
        fill({ 0 })";
    let launch =
        host.command().file("late.lua", script).arg("late.lua").env("LJPROF_START", "manual");
    let folded = launch.run().capture().lua_lines("alloc-count");
    assert_eq!(folded.under("make"), 10_000.0, "{folded}");
    // The trace leaves a few rounds to the interpreter, around the collector's atomic steps.
    assert!(folded.sum(|stack| stack.has("make") && stack.has("[trace 1]")) > 9900.0, "{folded}");
    assert_eq!(folded.under("[profiler]"), 1.0, "the path that start returns\n{folded}");
}

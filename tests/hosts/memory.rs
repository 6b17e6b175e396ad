//! Allocations go to the code that made them, and stay live until they are freed.

use crate::harness::{Host, assert_near, repository};

/// What a line that makes strings may add, as the VM grows its string table or scratch buffer.
const A_FEW: f64 = 5.0;

/// A line that ends in a comment such as `-- 1000, all kept`.
struct Mark {
    line: u32,
    count: f64,
    kept: bool,
    makes_strings: bool,
}

fn marks(script: &str) -> Vec<Mark> {
    let parse = |(text, line): (&str, u32)| {
        let (code, comment) = text.split_once(" -- ")?;
        let (count, fate) = comment.split_once(", all ")?;
        let makes_strings = code.contains('"');
        Some(Mark { line, count: count.parse().ok()?, kept: fate == "kept", makes_strings })
    };
    let source = std::fs::read_to_string(repository(script)).unwrap();
    source.lines().zip(1..).filter_map(parse).collect()
}

test_on!(all + musl: known_allocations_are_on_their_lines);
fn known_allocations_are_on_their_lines(host: &Host) {
    let script = "tests/workloads/known_allocs.lua";
    let capture = host.script(script).env("LJPROF_MEM_INTERVAL", "all").run().capture();
    let (allocated, live) = (capture.lua_lines("alloc-count"), capture.lua_lines("live-count"));
    let marks = marks(script);
    assert_eq!(marks.len(), 4);

    for Mark { line, count, kept, makes_strings } in marks {
        let [allocated_here, live_here] = [&allocated, &live]
            .map(|folded| folded.sum(|stack| stack.lua_leaf() == Some(("known_allocs.lua", line))));
        let surplus = allocated_here - count;
        assert!(
            (0.0..=if makes_strings { A_FEW } else { 0.0 }).contains(&surplus),
            "line {line} allocated {allocated_here}, not {count}:\n{allocated}"
        );
        let due = if kept { count } else { 0.0 };
        assert!(
            (due..=due + surplus).contains(&live_here),
            "line {line} holds {live_here}, not {due}:\n{live}"
        );
    }
}

test_on!(main + no_gc64: a_leak_is_charged_to_the_path_that_keeps_it);
fn a_leak_is_charged_to_the_path_that_keeps_it(host: &Host) {
    let outcome = host.script("tests/workloads/leak.lua").arg("1000000").run();
    let kept: f64 = outcome.stdout.trim().parse().unwrap();
    let capture = outcome.capture();
    for metric in ["live-bytes", "retained-bytes"] {
        let bytes = capture.folded(metric);
        assert_near(&format!("{metric} of remember"), bytes.under("remember"), kept, 0.08 * kept);
        assert_near(&format!("{metric} of forget"), bytes.under("forget"), 0.0, 0.002 * kept);
    }
    let allocated = capture.folded("alloc-bytes");
    assert_near("alloc-bytes of forget", allocated.under("forget"), 5.0 * kept, 0.08 * 5.0 * kept);
}

test_on!(with_jit: the_compilers_memory_belongs_to_no_line);
fn the_compilers_memory_belongs_to_no_line(host: &Host) {
    let launch = host.script("tests/hosts/lua/traces.lua").env("LJPROF_MEM_INTERVAL", "all");
    let bytes = launch.run().capture().lua_lines("alloc-bytes");
    assert!(bytes.under("[JIT compiler]") > 0.0, "{bytes}");
    // These two compile, but allocate nothing themselves.
    assert_eq!(bytes.under("arithmetic") + bytes.under("with_side_trace"), 0.0, "{bytes}");
    let on_a_line = bytes.sum(|stack| stack.has("[JIT compiler]") && stack.lua_leaf().is_some());
    assert_eq!(on_a_line, 0.0, "{bytes}");
}

test_on!(main + no_gc64: a_growing_stack_is_told_from_the_line_s_own_blocks);
fn a_growing_stack_is_told_from_the_line_s_own_blocks(host: &Host) {
    let script = "jit.off()
        local function descend(n) return n == 0 and 0 or 1 + descend(n - 1) end
        for _ = 1, 100 do coroutine.wrap(descend)(300) end";
    let launch = host.command().file("deep.lua", script).arg("deep.lua");
    let counts = launch.env("LJPROF_MEM_INTERVAL", "all").run().capture().folded("alloc-count");
    let growth = counts.sum(|stack| stack.has("descend") && stack.has("[stack growth]"));
    assert!(growth >= 300.0 && growth == counts.under("descend"), "{counts}");
}

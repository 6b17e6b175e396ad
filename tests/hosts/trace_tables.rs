//! A trace is aligned at its first sample, whatever has happened since it was compiled.

use crate::harness::{Capture, Folded, Host, Launch, assert_near};
use crate::jit_report::jit;

fn script(host: &Host, name: &str) -> Launch {
    host.script(&format!("tests/hosts/lua/tables/{name}"))
}

/// The weight of the stacks whose trace's frame ends so.
fn in_traces(folded: &Folded, end: &str) -> f64 {
    folded.sum(|stack| {
        stack.frames.iter().any(|it| it.text.starts_with("[trace ") && it.text.ends_with(end))
    })
}

fn has_trace_with_lines(capture: &Capture, lines: &str) -> bool {
    jit(capture)["traces"].as_array().unwrap().iter().any(|trace| trace["lines"] == lines)
}

test_on!(main + no_gc64: traces_with_side_traces_have_their_lines);
fn traces_with_side_traces_have_their_lines(host: &Host) {
    let capture = script(host, "grown.lua").env("LJPROF_START", "manual").run().capture();
    let folded = capture.lua_lines("alloc-count").of_script("grown.lua");
    assert!(in_traces(&folded, "]") > 0.99 * folded.total(), "{folded}");
    for (line, count) in [(4, 19_850), (5, 19_700), (6, 19_550), (11, 19_550), (12, 19_700)] {
        let found = folded.sum(|stack| stack.lua_leaf() == Some(("grown.lua", line)));
        assert_near(&format!("line {line} of\n{folded}"), found, count.into(), 20.0);
    }
}

test_on!(main + no_gc64: no_trace_gets_the_lines_of_one_that_is_gone);
fn no_trace_gets_the_lines_of_one_that_is_gone(host: &Host) {
    let capture = script(host, "replaced.lua").env("LJPROF_MEM_INTERVAL", "all").run().capture();
    let mut folded = capture.lua_lines("alloc-count");
    folded.stacks.retain(|stack| stack.has("make"));
    assert!(in_traces(&folded, "]") > 0.5 * folded.total(), "{folded}");
    for chunk in 1..=600 {
        let (name, line) = (format!("chunk{chunk}"), chunk % 7 + 2);
        let count = folded.sum(|stack| stack.lua_leaf() == Some((&name, line)));
        assert_eq!(count, 100.0, "{name}\n{folded}");
    }
}

test_on!([luajit, tarantool]: a_trace_that_is_too_large_says_so);
fn a_trace_that_is_too_large_says_so(host: &Host) {
    let capture = script(host, "many_calls.lua").env("LJPROF", "cpu").run().capture();
    let cpu = capture.folded("cpu").of_script("many_calls.lua");
    let unknown = in_traces(&cpu, "from calls:11, lines unknown: too large]");
    // The first 4,096 calls have their lines.
    assert_near(&format!("the share of\n{cpu}"), unknown / (unknown + cpu.under("f1")), 0.18, 0.13);
    assert!(has_trace_with_lines(&capture, "too_large"));
    let screen = capture.ljprof(&["report", "--jit"]).stdout;
    assert!(screen.contains("calls:11 (lines unknown: too large)"), "{screen}");
}

test_on!([luajit]: past_the_budget_only_hot_traces_are_aligned);
fn past_the_budget_only_hot_traces_are_aligned(host: &Host) {
    const REFUSED: &str = "lines unknown: too many new traces]";
    let run = |interval| {
        let capture = script(host, "crowded.lua").env("LJPROF_MEM_INTERVAL", interval).run();
        capture.capture().lua_lines("alloc-count")
    };
    let sampled = run("128");
    assert!(in_traces(&sampled, &format!("from brief:1, {REFUSED}")) > 100.0, "{sampled}");
    let hot = sampled.of_script("hot");
    assert!(in_traces(&hot, "]") > 9000.0 && in_traces(&hot, REFUSED) < 50.0, "{hot}");
    let all = run("all");
    assert_eq!(in_traces(&all, REFUSED), 0.0, "{all}");
}

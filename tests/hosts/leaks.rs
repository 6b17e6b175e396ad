//! `ljprof report --leaks`, `--peak` and `--garbage` name the right stacks.

use serde_json::Value;

use crate::harness::{Capture, Host, assert_near, serving};

fn stacks(capture: &Capture, question: &str, more: &[&str]) -> Vec<Value> {
    let flag = format!("--{question}");
    let outcome = capture.ljprof(&[&["report", "--json", &flag], more].concat());
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    report[question]["stacks"].as_array().unwrap().clone()
}

fn passes_through(stack: &Value, function: &str) -> bool {
    stack["frames"].as_array().unwrap().iter().any(|frame| frame["name"] == function)
}

fn number(stack: &Value, field: &str) -> f64 {
    stack[field].as_f64().unwrap()
}

test_on!(main: the_first_leak_is_the_path_that_keeps);
fn the_first_leak_is_the_path_that_keeps(host: &Host) {
    for interval in ["32k", "all"] {
        let launch = host.script("tests/workloads/leak.lua").env("LJPROF_MEM_INTERVAL", interval);
        let outcome = launch.run();
        let kept: f64 = outcome.stdout.trim().parse().unwrap();
        let capture = outcome.capture();
        for (question, function, truth) in [
            ("leaks", "remember", kept),
            ("peak", "remember", kept),
            ("garbage", "forget", 5.0 * kept),
        ] {
            let first = &stacks(&capture, question, &[])[0];
            assert!(
                passes_through(first, function) && passes_through(first, "new_record"),
                "{first}"
            );
            assert!(question != "leaks" || first["trend"] == "growing", "{first}");
            // Five standard errors. The script's own count also has the JIT compiler's memory, and
            // the record that `forget` holds during each collection is not garbage.
            let slack = 2.5 * number(first, "bytes_error") + 0.02 * truth;
            assert_near(&format!("{question} at {interval}"), number(first, "bytes"), truth, slack);
        }
    }
}

test_on!([tarantool, luajit]: a_slow_leak_shows_across_two_files_and_a_full_cache_does_not);
fn a_slow_leak_shows_across_two_files_and_a_full_cache_does_not(host: &Host) {
    let launch = serving(host, "obey").env("LJPROF_START", "now");
    let process = launch.env("LJPROF_MEM_INTERVAL", "all").ready();
    process
        .order("local function fill() cache = {} for i = 1, 5000 do cache[i] = {} end end fill()");
    let [first, second] = ["rotate", "stop"].map(|ending| {
        process.order("for _ = 1, 4 do leak(50) churn(2000) collectgarbage() end");
        process.finish_file(ending)
    });
    let merged = stacks(&first, "leaks", &[second.path.to_str().unwrap()]);
    let (leak, last_alone) = (&merged[0], &stacks(&second, "leaks", &[])[0]);
    assert!(passes_through(leak, "leak") && leak["trend"] == "growing", "{leak}");
    let step = first.folded("alloc-bytes").under("leak");
    assert_eq!(number(leak, "bytes"), 2.0 * step);
    assert_eq!((&last_alone["frames"], &last_alone["bytes"]), (&leak["frames"], &leak["bytes"]));
    let cache = merged.iter().find(|stack| passes_through(stack, "fill")).unwrap();
    assert!(cache["trend"] == "level" && number(cache, "bytes") > 2.0 * step, "{cache}");
}

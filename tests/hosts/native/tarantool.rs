//! A Tarantool that grows while its Lua heap does not.

use super::{live, script, tolerance};
use crate::harness::{Host, Outcome, assert_near, product};

/// Slabs round each size up, by 5% at most in 2.6, and by more in a class that is little used in 3.
const ROUNDING: f64 = 0.05;

fn printed(outcome: &Outcome) -> Vec<f64> {
    outcome.stdout.split_whitespace().map(|word| word.parse().expect(word)).collect()
}

test_on!([tarantool] + extra_tarantool: the_default_report_says_what_to_record_next);
fn the_default_report_says_what_to_record_next(host: &Host) {
    let capture = script(host, "growth").run().capture();
    let (screen, resident) =
        (capture.ljprof(&["report"]).stdout, &capture.json_report()["resident"]);
    assert!(
        screen.contains("the Lua heap does not explain it") && screen.contains("LJPROF=native"),
        "{screen}"
    );
    let [first, last] = ["first_bytes", "last_bytes"].map(|key| resident[key].as_f64().unwrap());
    assert!((1.3e8..2.3e8).contains(&(last - first)), "{resident}");
    let refusal = product::ljprof(&["report", "--heap", "malloc"]).arg(&capture.path).outcome();
    assert!(
        refusal.status.code() == Some(1) && refusal.stderr.contains("LJPROF=native"),
        "{refusal}"
    );

    let screen = host
        .script("tests/workloads/leak.lua")
        .arg("1000000")
        .run()
        .capture()
        .ljprof(&["report"])
        .stdout;
    assert!(screen.contains("Resident: ") && !screen.contains("It grew"), "{screen}");
}

test_on!([tarantool] + extra_tarantool: each_heap_has_its_leaks);
fn each_heap_has_its_leaks(host: &Host) {
    let outcome =
        script(host, "growth").env("LJPROF", "all").env("LJPROF_MEM_INTERVAL", "8k").run();
    let capture = outcome.capture();
    let growing = |heap: &str, function: &str| -> f64 {
        let report = capture.json_with(&["--leaks", "--heap", heap]);
        let stacks = report["leaks"]["stacks"].as_array().unwrap().iter();
        let stacks = stacks
            .filter(|it| it["frames"].as_array().unwrap().iter().any(|it| it["name"] == function));
        stacks
            .filter(|it| it["trend"] == "growing" || function == "scratch")
            .map(|it| it["bytes"].as_f64().unwrap())
            .sum()
    };
    for (heap, function, truth) in [
        ("malloc", "thumbnail", 1.024e8),
        ("malloc", "scratch", 0.0),
        ("tuples", "pin", 4e7),
        ("tuples", "store", 2e7),
    ] {
        assert_near(function, growing(heap, function), truth, 0.1 * truth);
    }
    let (stored, counted) = (live(&capture, "tuples", &[]).under("store"), printed(&outcome)[0]);
    assert_near("the arena", stored, counted, tolerance(counted, 8192.0) + ROUNDING * counted);

    let screen = capture.ljprof(&["report"]).stdout;
    for part in
        ["\nmalloc: ", "\nTuples and indexes: ", "`--heap malloc --leaks` shows who holds the most"]
    {
        assert!(screen.contains(part), "{part:?} is not in\n{screen}");
    }
}

test_on!([tarantool] + extra_tarantool: tuples_and_indexes_go_to_their_procedure);
fn tuples_and_indexes_go_to_their_procedure(host: &Host) {
    let outcome =
        script(host, "rows").env("LJPROF", "native").env("LJPROF_MEM_INTERVAL", "1k").run();
    let (live, counted) =
        (live(&outcome.capture(), "tuples", &["--group-by", "procedure"]), printed(&outcome));
    let held = |procedure: &str, is_index: bool| {
        live.sum(|stack| {
            stack.has(procedure)
                && stack.has("fill")
                && stack.to_string().contains("matras") == is_index
        })
    };
    for (is_index, counted) in [false, true].into_iter().zip(counted) {
        let slack =
            tolerance(counted, 1024.0) + if is_index { 20.0 * 16384.0 } else { ROUNDING * counted };
        assert_near("kept", held("procedure=api.keep", is_index), counted, slack);
    }
    assert!(held("procedure=api.drop", false) < 1e4, "{live}");
}

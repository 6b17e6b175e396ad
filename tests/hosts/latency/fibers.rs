//! Tarantool's fibers and stored procedures.

use super::{groups_of, has, printed, rows, script, sum};
use crate::harness::{Host, assert_near, product};

test_on!([tarantool] + extra_tarantool: a_tail_call_does_not_hide_the_costly_procedure);
fn a_tail_call_does_not_hide_the_costly_procedure(host: &Host) {
    let capture = script(host, "costly_procedure").env("LJPROF", "").run().capture();
    let report = capture.json_with(&["--group-by", "procedure", "--label", "procedure=^api"]);
    for list in [&report["groups"], &capture.json_report()["requests"]] {
        let names = [0, 1].map(|rank| &list[rank]["labels"]["procedure"]);
        assert_eq!(names, ["api.report", "api.list7"], "{list:#}");
        assert!(list[0]["alloc_bytes"].as_u64() > list[1]["alloc_bytes"].as_u64(), "{list:#}");
    }
}

test_on!([tarantool] + extra_tarantool: the_request_that_waits_comes_before_what_idles);
fn the_request_that_waits_comes_before_what_idles(host: &Host) {
    let outcome = script(host, "lock_wait").run();
    let (waits, truth) = (rows(&outcome.capture(), "waits"), printed(&outcome)[0]);
    assert!(has(&waits[0], "checkout"));
    assert_eq!(waits[0]["requests"][0]["labels"]["procedure"], "checkout");
    assert_near("checkout", waits[0]["total_us"].as_f64().unwrap(), truth, 0.05 * truth);
    let parked = waits.iter().find(|row| has(row, "consumer")).unwrap();
    assert_eq!((&parked["class"], &parked["open"]), (&"idle".into(), &100.into()));
    assert!(sum(&waits, "consumer", "total_us") > 100.0 * 2.5e6);
}

test_on!([tarantool] + extra_tarantool: a_wait_that_spans_files_counts_once);
fn a_wait_that_spans_files_counts_once(host: &Host) {
    let outcome = script(host, "lock_wait").env("LJPROF_ROTATE", "300ms").run();
    assert!(outcome.captures().len() > 5);
    let report = product::ljprof(&["report", "--waits", "--json"]).arg(outcome.path("")).run();
    let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
    let (waits, truth) = (report["waits"].as_array().unwrap(), printed(&outcome)[0]);
    assert_near("checkout", sum(waits, "checkout", "total_us"), truth, 0.05 * truth);
    assert_eq!(sum(waits, "consumer", "open"), 100.0);
}

test_on!([tarantool] + extra_tarantool: each_stall_has_its_length_its_kind_and_its_stack);
fn each_stall_has_its_length_its_kind_and_its_stack(host: &Host) {
    for mode in ["all", "wait"] {
        let outcome = script(host, "stalls").env("LJPROF", mode).run();
        let mut stalls = rows(&outcome.capture(), "stalls");
        // A busy machine can hold up the start, or any fiber, for long enough.
        stalls.retain(|stall| ["sweep", "legacy_dns", "cron"].iter().any(|it| has(stall, it)));
        assert_eq!(stalls.len(), 6);
        let causes =
            [("sweep", "cpu"), ("legacy_dns", "blocked"), ("cron", "gc")].into_iter().cycle();
        for ((stall, truth), (function, kind)) in stalls.iter().zip(printed(&outcome)).zip(causes) {
            assert!(has(stall, function) && stall["kind"] == kind, "{stall:#}");
            assert_eq!(stall["labels"]["fiber"], "janitor");
            assert_near(function, stall["duration_us"].as_f64().unwrap(), truth, 0.1 * truth);
        }
    }
}

test_on!([tarantool] + extra_tarantool: labels_follow_a_fiber_and_stay_out_of_the_next_request);
fn labels_follow_a_fiber_and_stay_out_of_the_next_request(host: &Host) {
    let capture = script(host, "pooled_fibers").env("LJPROF_MEM_INTERVAL", "all").run().capture();
    let groups = |keys, function| groups_of(&capture, keys, function);
    assert_eq!(groups("procedure,tenant", "after_yield"), ["procedure=labelled tenant=acme"]);
    assert_eq!(groups("fiber,tenant", "in_child"), ["fiber=child tenant=acme"]);
    let innocent = ["procedure=[eval] tenant=[none]", "procedure=plain tenant=[none]"];
    assert_eq!(groups("procedure,tenant", "innocent"), innocent);
}

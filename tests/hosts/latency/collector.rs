//! The collector's pauses.

use super::{has, script};
use crate::harness::{Host, Launch};

test_on!(all: each_call_of_collectgarbage_is_a_pause);
fn each_call_of_collectgarbage_is_a_pause(host: &Host) {
    let capture = script(host, "gc_pauses").env("LJPROF", "").run().capture();
    let report = capture.json_with(&["--gc"]);
    let (gc, cron) = (&report["gc"], &report["gc"]["requested"]["stacks"][0]);
    assert!(has(cron, "cron") && cron["count"] == 4 && cron["exact"] == true, "{gc:#}");
    assert!(
        gc["cycles"].as_u64() >= Some(4) && has(&gc["garbage"]["stacks"][0], "render"),
        "{gc:#}"
    );
    // A pause lasts at least as long as the CPU time within it.
    let sampled = capture.folded("cpu").under("cron");
    assert!(
        sampled > 0.0 && cron["total_us"].as_f64().unwrap() > 0.7 * sampled,
        "{sampled}: {gc:#}"
    );
    assert!(
        gc["automatic"]["stacks"].as_array().unwrap().iter().all(|it| !has(it, "cron")),
        "{gc:#}"
    );
}

test_on!([luajit, no_gc64]: a_long_step_is_a_pause_and_short_ones_are_not);
fn a_long_step_is_a_pause_and_short_ones_are_not(host: &Host) {
    let gc = |launch: Launch| launch.run().capture().json_with(&["--gc"])["gc"].take();
    let long = &gc(script(host, "long_step"))["automatic"];
    assert!(long["longest_us"].as_u64() > Some(3000) && long["exact"] == false, "{long:#}");
    let short = gc(host.script("tests/workloads/churn.lua").arg("40"));
    assert!(
        short["automatic"]["total_us"].as_u64().unwrap() < short["cpu_us"].as_u64().unwrap() / 3,
        "{short:#}"
    );
}

//! `ljprof report --jit` names the causes that leave no abort, and counts as LuaJIT does.

use serde_json::Value;

use crate::harness::{Host, Launch};
use crate::jit_hints::settings;
use crate::jit_report::{explanation, jit};

fn scenario(host: &Host, name: &str) -> Launch {
    host.script("tests/hosts/lua/jit/causes.lua").arg(name)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

test_on!(main + no_gc64: a_flush_storm_is_named_and_its_hint_ends_it);
fn a_flush_storm_is_named_and_its_hint_ends_it(host: &Host) {
    for (cause, given) in
        [("maxtrace", &["maxtrace=50"][..]), ("maxmcode", &["sizemcode=4", "maxmcode=8"])]
    {
        let outcome = scenario(host, "many_rules").args(given).run();
        let report = jit(&outcome.capture());
        let (flushes, _) = outcome.stdout.split_once(' ').unwrap();
        assert_eq!(report["flush_storm"]["cause"], cause, "{report:#}");
        assert_eq!(report["flush_storm"]["count"].to_string(), flushes);
        let screen = outcome.capture().ljprof(&["report", "--jit"]).stdout;
        assert!(screen.contains(&format!("({})", given[given.len() - 1])), "{screen}");

        let raised = settings(&report["flush_storm"]["hint"]);
        let cured = scenario(host, "many_rules").args(given).args(raised).run();
        assert!(cured.stdout.starts_with("0 "), "{}", cured.stdout);
        assert!(jit(&cured.capture())["flush_storm"].is_null());
    }
}

test_on!([luajit, newest]: traces_and_flushes_are_counted_also_before_the_recording);
fn traces_and_flushes_are_counted_also_before_the_recording(host: &Host) {
    let now = scenario(host, "flushing").run();
    let late = scenario(host, "flushing_before_the_recording").env("LJPROF_START", "manual").run();
    for (outcome, recorded) in [(now, 5), (late, 0)] {
        let report = jit(&outcome.capture());
        let total = &report["compiler"]["total"];
        let traces = number(&total["root_traces"]) + number(&total["side_traces"]);
        assert_eq!(format!("{} {traces}\n", total["flushes"]["jit.flush"]), outcome.stdout);
        assert_eq!(report["compiler"]["recorded"]["flushes"]["jit.flush"], recorded);
        assert_eq!(report["flush_storm"].is_null(), recorded == 0);
    }
}

test_on!(main + no_gc64: too_many_side_traces_are_named);
fn too_many_side_traces_are_named(host: &Host) {
    let capture = scenario(host, "countless_paths").arg("maxtrace=4000").run().capture();
    let lines = explanation(&capture, "acl");
    assert!(lines.contains("more paths than side traces (maxside=100)"), "{lines}");
    assert!(["band", "off", "jit.opt"].iter().all(|false_lead| !lines.contains(false_lead)));
}

test_on!([luajit, newest]: a_few_more_paths_are_cured_by_maxside);
fn a_few_more_paths_are_cured_by_maxside(host: &Host) {
    let report = jit(&scenario(host, "some_paths").run().capture());
    let all = |value: &'_ Value| value.as_array().unwrap().clone();
    let causes = all(&report["functions"]).into_iter().flat_map(|it| all(&it["causes"]));
    let evidence = causes.flat_map(|it| all(&it["evidence"])).find(|it| it["kind"] == "maxside");
    let raised = settings(&evidence.unwrap_or_else(|| panic!("{report:#}"))["hint"]);
    let cured = jit(&scenario(host, "some_paths").args(raised).run().capture());
    assert_eq!(cured["compiler"]["exits_given_up"]["maxside"], 0);
}

test_on!(main: what_has_the_time_is_blamed);
fn what_has_the_time_is_blamed(host: &Host) {
    let capture = scenario(host, "mixed").run().capture();
    let lines = explanation(&capture, "substitutes");
    assert!(lines.contains("calls string.gsub") && !lines.contains("closure"), "{lines}");
    let lines = explanation(&capture, "searches");
    assert!(lines.contains("calls string.find [builtin], which runs outside"), "{lines}");
    let lines = explanation(&capture, "branches");
    assert!(lines.contains("creating a closure"), "{lines}");
    assert!(lines.contains("no side trace could be compiled from here (tryside=4)"), "{lines}");
}

test_on!(main: a_trace_starts_in_a_builtin_by_its_name);
fn a_trace_starts_in_a_builtin_by_its_name(host: &Host) {
    let screen = scenario(host, "removing").run().capture().ljprof(&["report", "--jit"]).stdout;
    assert!(screen.contains("  table.remove [builtin] ("), "{screen}");
}

test_on!([tarantool, newest]: a_jit_that_is_off_is_stated);
fn a_jit_that_is_off_is_stated(host: &Host) {
    let screen = scenario(host, "switched_off").run().capture().ljprof(&["report", "--jit"]).stdout;
    assert!(screen.contains("    the JIT was switched off\n"), "{screen}");
}

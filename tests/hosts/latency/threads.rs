//! Threads that block in system calls, on any host.

use super::{has, printed, rows, script, sum};
use crate::harness::{Host, assert_near, product};

test_on!(main + no_gc64 + no_jit + nvim + lupa + musl: a_blocked_call_shows_under_its_line);
fn a_blocked_call_shows_under_its_line(host: &Host) {
    // The script fails if a call is interrupted.
    let outcome = script(host, "blocked").run();
    let mut waits = rows(&outcome.capture(), "waits");
    let unwalked = waits.iter().filter(|row| row["frames"][0]["frame"] == "[unknown]");
    let unwalked: f64 = unwalked.map(|row| row["total_us"].as_f64().unwrap()).sum();
    waits.retain(|row| {
        row["frames"].as_array().unwrap().iter().any(|it| it["file"] == "blocked.lua")
    });
    assert!(waits.iter().all(|row| row["kind"] == "blocked" && !has(row, "coroutine.yield")));
    let call = waits.iter().find(|row| has(row, "one_call")).unwrap();
    // `/proc` does not give the link register, in which musl keeps the return address of such a call.
    let is_hidden = host.is_musl && std::env::consts::ARCH == "aarch64";
    assert!(is_hidden || !call.to_string().contains("[unknown]"), "{call:#}");
    let truths = printed(&outcome);
    for (function, truth) in ["shell", "one_call"].into_iter().zip(&truths) {
        assert_near(function, sum(&waits, function, "total_us"), *truth, 0.2 * truth);
    }
    // Between its calls it may wait for a core, which is not counted.
    let walked = sum(&waits, "compiled_calls", "total_us");
    println!("calls of 2 ms: {walked} us, and {unwalked} that ended too soon to be walked");
    assert!(walked > 0.0 && (0.6 * 800e3..1.2 * truths[2]).contains(&(walked + unwalked)));
    let shell = waits.iter().find(|row| has(row, "shell")).unwrap();
    assert!(
        shell["frames"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "shell" && it["line"] == 14)
    );
}

test_on!([luajit]: an_idle_recording_says_how_to_see_its_waits);
fn an_idle_recording_says_how_to_see_its_waits(host: &Host) {
    let capture = script(host, "blocked").env("LJPROF", "").run().capture();
    let screen = capture.ljprof(&["report"]).stdout;
    assert!(screen.contains("Mostly idle") && screen.contains("LJPROF=all"), "{screen}");
    for (flag, cause) in [("--waits", "waits were not recorded"), ("--stalls", "no event loop")] {
        let refusal = product::ljprof(&["report", flag]).arg(&capture.path).outcome();
        assert!(refusal.status.code() == Some(1) && refusal.stderr.contains(cause), "{refusal}");
    }
}

#[test]
fn a_missing_hook_point_costs_one_line_and_no_more() {
    let host = crate::harness::cc::program("hookless_host", &["-rdynamic", "-s", "-lluajit-5.1"]);
    let outcome = crate::harness::Launch::new(host).env("LJPROF", "all").run();
    let gap = "Tarantool's fibers, with their labels, waits and stalls, are not recorded: \
               it does not show the symbol coro_transfer";
    assert_eq!(outcome.messages().iter().filter(|&&line| line == gap).count(), 1, "{outcome}");
    let report = outcome.capture().json_report();
    assert!(
        report["warnings"].as_array().unwrap().iter().any(|it| it["message"] == gap),
        "{report:#}"
    );
    assert!(report["metrics"]["wait"]["total"].as_u64() > Some(0));
}

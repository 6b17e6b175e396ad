//! `ljprof start`, `stop`, `rotate`, `status` and `record`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, Outcome, product, serving};

#[track_caller]
pub fn assert_fails(launch: Launch, pieces: &[&str]) -> Outcome {
    let outcome = launch.outcome();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    outcome.assert_said(pieces);
    outcome
}

test_on!([tarantool, luajit]: start_and_stop_are_safe_to_repeat);
fn start_and_stop_are_safe_to_repeat(host: &Host) {
    let process = serving(host, "spin").env("LJPROF_SIGNAL", "none").ready();
    process.ljprof(&["stop"]).run().assert_said(&["is not recording"]);
    assert_fails(process.ljprof(&["rotate"]), &["is not recording"]);
    for number in ["-0001.ljprof", "-0002.ljprof"] {
        process.ljprof(&["start"]).run().assert_said(&["is recording to", number]);
        process.ljprof(&["start"]).run().assert_said(&["already recording to", number]);
        process.wait_for_count("samples", 20);
        let status = process.ljprof(&["status"]).run().stdout;
        assert!(status.contains(number) && status.contains("CPU at 997 Hz"), "{status}");

        let capture = process.finish_file("stop");
        capture.assert_complete();
        assert!(capture.folded("cpu").under("spin") > 0.0);
        assert_eq!(process.status()["recording"]["samples"], capture.samples());
        let again = process.ljprof(&["stop"]).run();
        again.assert_said(&["is not recording", number]);
        assert_eq!(again.stdout, "");
    }
}

test_on!([tarantool]: flags_hold_for_one_recording_and_paths_are_the_callers);
fn flags_hold_for_one_recording_and_paths_are_the_callers(host: &Host) {
    let process = serving(host, "obey").env("LJPROF_HZ", "50").ready();
    let caller =
        process.ljprof(&["start", "-o", "here.ljprof", "--mode=mem", "--mem-interval=all"]).run();
    process.order("leak(100)");
    let capture = process.finish_file("stop");
    assert_eq!(capture.path, caller.path("here.ljprof"));
    assert_eq!(
        (capture.folded("alloc-count").under("leak") >= 100.0, capture.samples()),
        (true, 0)
    );

    process.ljprof(&["start"]).run();
    let recording = &process.status()["recording"];
    assert_eq!((&recording["cpu_hz"], &recording["memory_interval"]), (&json!(50), &json!(32768)));
}

test_on!([luajit]: a_start_that_cannot_work_says_why);
fn a_start_that_cannot_work_says_why(host: &Host) {
    let process = serving(host, "sleep").ready();
    assert_eq!(process.ljprof(&["start", "--hz", "fast"]).outcome().status.code(), Some(2));
    assert_fails(process.ljprof(&["start", "--mode", "off"]), &["nothing to record"]);
    assert_fails(process.ljprof(&["start", "-o", "missing/x"]), &["missing/x", "No such file"]);
    assert_eq!(process.status()["state"], "failed");
    process.ljprof(&["start"]).run();
    process.finish_file("stop").assert_complete();
}

#[test]
fn a_process_that_cannot_be_controlled_gets_its_own_error_and_no_signal() {
    let shell = Launch::new("sh").args(["-c", "echo ready; exec sleep 100"]);
    for (launch, cause) in [(shell.clone().bare(), "has not loaded"), (shell, "no LuaJIT VM yet")] {
        let process = launch.ready();
        let name = format!("/proc/{}/stat", process.pid());
        process.wait_until("sleep", |_| fs::read_to_string(&name).unwrap().contains("(sleep) S"));
        assert_fails(process.ljprof(&["start"]), &[cause]);
        // Any other signal would have killed it first.
        process.signal(Signal::KILL);
        assert!(process.wait().status.to_string().contains("SIGKILL"));
    }
    // The kernel gives no id this large.
    assert_fails(product::ljprof(&["status", "99999999"]), &["99999999", "no such process"]);
}

test_on!([tarantool]: record_waits_stops_and_reports);
fn record_waits_stops_and_reports(host: &Host) {
    let process = serving(host, "spin").ready();
    let outcome = process.ljprof(&["record", "--duration", "500ms", "-o", "x.ljprof"]).run();
    assert!(outcome.stdout.contains("spin (serving.lua"), "{outcome}");
    outcome.capture().assert_complete();
    assert_eq!(process.status()["state"], "idle");

    // A recording that it did not start is left alone.
    process.ljprof(&["start"]).run();
    process.ljprof(&["record", "--duration", "100ms"]).run().capture().assert_complete();
    assert_eq!(process.status()["state"], "recording");
}

test_on!([luajit]: record_reports_after_ctrl_c_or_the_hosts_end);
fn record_reports_after_ctrl_c_or_the_hosts_end(host: &Host) {
    for is_interrupted in [true, false] {
        let process = serving(host, "obey").ready();
        let record = process.ljprof(&["record", "--duration", "1h", "-o", "x.ljprof"]).spawn();
        record.wait_for_message("Ctrl-C", 1);
        process.order("burn(0.1)");
        if is_interrupted {
            record.signal(Signal::INT)
        } else {
            process.send_order("os.exit()")
        }
        let outcome = record.wait();
        assert!(outcome.status.success() && outcome.stdout.contains("burn ("), "{outcome}");
        outcome.capture().assert_complete();
    }
}

fn states(nginx: &Nginx) -> Vec<String> {
    let outcome = nginx.process.ljprof(&["status", "--json", "--children"]).run();
    let status: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let processes = status["processes"].as_array().unwrap().iter();
    processes.map(|process| process["state"].as_str().unwrap().into()).collect()
}

fn start_two_workers(host: &Host, children: &str) -> Nginx {
    let nginx = Nginx::start(host, "tests/hosts/lua/busy.lua", "worker_processes 2;", |launch| {
        launch.env("LJPROF_START", "manual").env("LJPROF_CHILDREN", children)
    });
    // Under root, the workers are another user.
    fs::set_permissions(nginx.process.path(".."), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(nginx.process.path(""), Permissions::from_mode(0o777)).unwrap();
    nginx
}

test_on!([nginx]: children_takes_in_the_workers);
fn children_takes_in_the_workers(host: &Host) {
    let nginx = start_two_workers(host, "all");
    nginx.process.wait_until("two workers", |_| states(&nginx) == ["idle"; 3]);
    nginx.process.ljprof(&["start"]).run();
    assert_eq!(states(&nginx), ["recording", "idle", "idle"]);
    nginx.process.ljprof(&["start", "--children"]).run();
    assert_eq!(states(&nginx), ["recording"; 3]);

    for command in ["rotate", "stop"] {
        assert!(nginx.get().starts_with("HTTP/1.1 200"), "{}", nginx.process.stderr());
        let paths = nginx.process.ljprof(&[command, "--children"]).run().stdout;
        let captures: Vec<_> = paths.lines().map(|path| nginx.process.capture_at(path)).collect();
        captures.iter().for_each(|capture| capture.assert_complete());
        let spun: Vec<_> = captures.iter().map(|it| it.folded("cpu").under("spin") > 0.0).collect();
        assert!(spun == [false, true, false] || spun == [false, false, true], "{spun:?} {paths}");
    }
    assert_eq!(states(&nginx), ["idle"; 3]);
}

test_on!([nginx]: record_gives_one_report_of_all_the_workers);
fn record_gives_one_report_of_all_the_workers(host: &Host) {
    let nginx = start_two_workers(host, "all");
    nginx.process.wait_until("two workers", |_| states(&nginx) == ["idle"; 3]);
    let record = nginx.process.ljprof(&["record", "--children"]).spawn();
    record.wait_for_message("Ctrl-C", 1);
    assert!(nginx.get().starts_with("HTTP/1.1 200"), "{}", nginx.process.stderr());
    record.signal(Signal::INT);
    let outcome = record.wait();
    assert!(outcome.status.success() && outcome.stdout.contains("3 processes"), "{outcome}");
    assert!(outcome.stdout.contains("spin ("), "{outcome}");
    assert_eq!(outcome.stdout.matches("CPU: ").count(), 1, "{outcome}");
    assert_eq!(outcome.stderr.matches("wrote ").count(), 3, "{outcome}");
    assert!(!outcome.stderr.contains("no CPU samples"), "{outcome}");
}

test_on!([nginx]: workers_are_left_alone_when_children_is_none);
fn workers_are_left_alone_when_children_is_none(host: &Host) {
    let nginx = start_two_workers(host, "none");
    assert!(nginx.get().starts_with("HTTP/1.1 200"), "{}", nginx.process.stderr());
    assert_eq!(states(&nginx), ["idle"]);
}

test_on!([luajit]: children_reaches_past_a_wrapper);
fn children_reaches_past_a_wrapper(host: &Host) {
    let wrapper = serving(host, "sleep").through_ljprof_run(&[]).ready();
    wrapper
        .wait_until("the VM", |it| it.ljprof(&["start", "--children"]).outcome().status.success());
    let path = wrapper.ljprof(&["stop", "--children"]).run().stdout;
    wrapper.capture_at(path.trim_end()).assert_complete();
}

//! Servers that fork: Tarantool into the background, and nginx into its workers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::{script, work_by_file, work_in};
use crate::harness::nginx::Nginx;
use crate::harness::{Host, hosts, product};

test_on!([tarantool]: a_daemon_has_its_own_file);
fn a_daemon_has_its_own_file(host: &Host) {
    for out in ["", "app.ljprof"] {
        // The daemon inherits descriptor 9, so `cat` ends when it does.
        let until_daemon_ends = ["sh", "-c", r#"LD_PRELOAD=$0 "$@" 9>&1 >&2 | cat"#];
        let launch = script(host, "daemon.lua").file("data/.keep", "").env("LJPROF_OUT", out);
        let launch = launch.bare().through([product::library()]);
        let outcome = launch.through(until_daemon_ends).run();
        let work = work_by_file(&outcome.captures(), &["launcher", "daemon"]);
        assert_eq!(work, ["daemon", "launcher"], "{outcome}");
        let log = fs::read_to_string(outcome.path("data/daemon.log")).unwrap();
        assert!(log.contains("ljprof: wrote "), "{log}");
    }
}

test_on!([nginx]: workers_are_recorded_through_a_reload);
fn workers_are_recorded_through_a_reload(host: &Host) {
    let handler = "tests/hosts/lua/life/request.lua";
    let nginx = Nginx::start(host, handler, "worker_processes 2;", |launch| {
        launch.through(Nginx::OPEN_FOLDER)
    });
    let load = hosts::wrk().command().bare().args(["-t1", "-c8", "-d170s", &nginx.url()]);
    let load = load.args(["-H", "Connection: close"]).spawn();

    let workers = RefCell::new(BTreeSet::new());
    // A worker that has served one request may have no sample yet.
    let has_worked = |pid: &str| {
        let times = fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
        Some(times.split(' ').next()?.parse::<u64>().ok()? > 50_000_000)
    };
    let wait_for_workers = |count| {
        nginx.process.wait_until("the load to reach every worker", |_| {
            let response = nginx.get();
            let pid = response.split_once("worker ").expect(&response).1.trim();
            if has_worked(pid) == Some(true) {
                workers.borrow_mut().insert(pid.to_owned());
            }
            workers.borrow().len() == count
        })
    };
    wait_for_workers(2);
    nginx.process.signal(Signal::HUP);
    wait_for_workers(4);
    load.signal(Signal::INT);
    let load = load.wait();
    assert!(load.stdout.contains("requests in") && !load.stdout.contains("Non-2xx"), "{load}");

    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    assert!(outcome.status.success() && outcome.host_stderr().is_empty(), "{outcome}");
    assert_eq!(outcome.captures().len(), 5, "{outcome}");
    assert_eq!(work_in(&outcome.capture_at(&name(outcome.pid)), &["handle"]), "");
    for pid in workers.take() {
        let capture = outcome.capture_at(&name(pid));
        assert_eq!(work_in(&capture, &["handle"]), "handle");
        assert_eq!(fs::metadata(&capture.path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

fn name(pid: impl std::fmt::Display) -> String {
    format!("nginx-{pid}-0001.ljprof")
}

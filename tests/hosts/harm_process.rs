//! Our threads are in the way of nothing that a host does with its process.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::control::assert_fails;
use crate::control_access::is_allowed;
use crate::harness::{Host, Launch, Outcome, cc, product, serving};

fn program(name: &str) -> PathBuf {
    cc::compile(&format!("harm/{name}"), name, &["-lluajit-5.1", "-pthread"])
}

/// `LD_PRELOAD`, with a library that stands in for a part of the system.
fn preload_with(name: &str) -> OsString {
    let stand_in = cc::library(&format!("harm/{name}"), &format!("{name}.so"), &[]);
    std::env::join_paths([stand_in, product::library()]).unwrap()
}

#[track_caller]
fn assert_recorded(outcome: &Outcome, names: &[&str]) {
    let capture = outcome.capture();
    capture.assert_complete();
    let cpu = capture.folded("cpu");
    names.iter().for_each(|name| assert!(cpu.under(name) > 25_000.0, "{name}\n{cpu}\n{outcome}"));
}

#[test]
fn no_thread_keeps_what_the_host_gives_up() {
    if !is_allowed(&["setpriv", "--reuid=4001"]) || !is_allowed(&["unshare", "--user"]) {
        return;
    }
    let host = program("privileges");
    for way in ["keepcaps", "capset", "setuid", "thread", "bounds", "unshare"] {
        let outcome = Launch::new(&host).arg(way).run();
        assert_eq!(outcome.stdout, "dropped\n", "{way}");
        assert_recorded(&outcome, &["before", "after"]);
        let idle = Launch::new(&host).arg(way).env("LJPROF_START", "manual").run();
        assert_eq!((&idle.stdout[..], &idle.stderr[..]), ("dropped\n", ""), "{way}");
    }
}

#[test]
fn a_filter_of_system_calls_ends_the_recording_whole() {
    if !is_allowed(&["setpriv", "--reuid=4001"]) {
        return;
    }
    let outcome = Launch::new(program("privileges")).arg("seccomp").run();
    assert_eq!(outcome.stdout, "dropped\n");
    outcome.assert_said(&["profiling has stopped", "filtering its system calls"]);
    assert_recorded(&outcome, &["before"]);
}

test_on!([luajit, tarantool]: control_outlasts_a_restart_of_our_threads);
fn control_outlasts_a_restart_of_our_threads(host: &Host) {
    let process = serving(host, "obey").ready();
    process.ljprof(&["start"]).run();
    process.order("require('ffi').cdef('int prctl(int, long, long, long, long);')");
    // PR_SET_NO_NEW_PRIVS
    process.order("for _ = 1, 20 do assert(C.prctl(38, 1, 0, 0, 0) == 0) end");
    process.wait_until("the socket", |it| it.ljprof(&["status"]).outcome().status.success());
    process.finish_file("rotate").assert_complete();
    process.finish_file("stop").assert_complete();
}

#[test]
fn a_limit_on_processes_is_the_hosts_to_use() {
    if !is_allowed(&["setpriv", "--reuid=4001"]) {
        return;
    }
    let launch = Launch::new(program("many_workers")).env("LJPROF_START", "manual");
    for (limit, refusals) in [("48", 1), ("200", 1), ("2000", 0)] {
        let outcome = launch.clone().arg(limit).run();
        assert_eq!(outcome.stdout, "40 workers\n", "{limit}");
        assert_eq!(outcome.messages().len(), refusals, "{limit}\n{outcome}");
        assert!(outcome.messages().iter().all(|line| line.contains("RLIMIT_NPROC")), "{outcome}");
    }
}

#[test]
fn a_host_with_one_thread_forks_in_a_signal_handler() {
    let launch = Launch::new(program("fork_in_handler"));
    assert_eq!(launch.clone().env("LJPROF_START", "manual").run().stdout, "200 200 200\n");
    let outcome = launch.run();
    assert_eq!(outcome.stdout, "200 200 200\n");
    assert_recorded(&outcome, &["after"]);
}

#[test]
fn threads_that_exit_together_leave_a_whole_capture() {
    let launch = Launch::new(program("leaving")).arg("threads");
    (0..16).for_each(|_| launch.run().capture().assert_complete());
}

#[test]
fn exec_loses_nothing() {
    assert_recorded(&Launch::new(program("leaving")).arg("exec").run(), &["before", "after"]);
}

#[test]
fn children_that_exec_say_nothing() {
    let outcome = Launch::new(program("leaving")).arg("children").env("LJPROF_LOG", "warn").run();
    assert_eq!(outcome.stderr, "");
}

test_on!([luajit]: a_sandbox_that_hides_the_peer_admits_nobody);
fn a_sandbox_that_hides_the_peer_admits_nobody(host: &Host) {
    let process = serving(host, "obey").env("LD_PRELOAD", preload_with("own_credentials")).ready();
    assert_fails(process.ljprof(&["start"]), &["permission denied", "does not tell it who asks"]);
}

test_on!([luajit]: a_thread_with_its_own_descriptors_is_heard);
fn a_thread_with_its_own_descriptors_is_heard(host: &Host) {
    let process = serving(host, "obey").env("LD_PRELOAD", preload_with("refuse_bind")).ready();
    process.wait_for_message("cannot reach this process: Permission denied", 1);
}

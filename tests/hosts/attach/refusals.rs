//! Each obstacle has its own message, and the process is left as it was.

use std::io::Write;

use rustix::process::Signal;

use super::{attach, script};
use crate::harness::{Host, Launch, Process, cc, product, serving};

pub fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        let _ = writeln!(std::io::stderr(), "SKIPPED: it needs root");
    }
    is_root
}

#[track_caller]
fn assert_refused(process: &Process, command: Launch, reason: &str) {
    let outcome = command.outcome();
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(reason), "{outcome}");
    assert!(
        !std::fs::read_to_string(format!("/proc/{}/maps", process.pid()))
            .unwrap()
            .contains("libljprof")
    );
}

fn wait_for_status(process: &Process, text: &str, is_there: bool) {
    let status = || std::fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    process.wait_until(text, |_| status().contains(text) == is_there);
}

test_on!([luajit]: a_process_that_is_not_to_be_had_is_left_alone);
fn a_process_that_is_not_to_be_had_is_left_alone(host: &Host) {
    let process = script(host, "steady").arg("trace").ready();
    for command in [&["record"][..], &["start"], &["top"]] {
        assert_refused(&process, process.ljprof(command), "use `ljprof attach`");
    }
    process.signal(Signal::STOP);
    wait_for_status(&process, "T (stopped)", true);
    assert_refused(&process, process.ljprof(&["attach"]), "it is stopped");
    process.signal(Signal::CONT);

    if is_root() {
        let as_nobody = [
            "setpriv",
            "--reuid=65534",
            "--inh-caps=+dac_read_search",
            "--ambient-caps=+dac_read_search",
        ];
        assert_refused(&process, process.ljprof(&["attach"]).through(as_nobody), "another user");
        let debugger = Launch::new("gdb")
            .bare()
            .args(["-batch", "-ex", "shell sleep 100", "-p", &process.pid().to_string()])
            .spawn();
        wait_for_status(&process, "TracerPid:\t0", false);
        assert_refused(&process, process.ljprof(&["attach"]), "is tracing it already");
        drop(debugger);
    }
    let sleeper = Launch::new("sleep").arg("100").bare().spawn();
    assert_refused(&sleeper, sleeper.ljprof(&["attach"]), "no VM");
}

test_on!([luajit]: a_filter_that_could_kill_is_told_from_one_that_cannot);
fn a_filter_that_could_kill_is_told_from_one_that_cannot(host: &Host) {
    const KILL: u32 = 0x8000_0000;
    const REFUSE: u32 = 0x5_0001;
    for action in [KILL, REFUSE].into_iter().filter(|_| is_root()) {
        let process = serving(host, "obey").bare().ready();
        process.order(&format!(
            r#"ffi.cdef("int prctl(int, long, void *, long, long);")
            local LOAD, IF_EQUAL, RETURN, ALLOW, PERF_EVENT_OPEN = 0x20, 0x15, 6, 0x7fff0000, 298
            kept = ffi.new("struct {{ uint16_t code; uint8_t yes, no; uint32_t k; }}[4]", {{
              {{ LOAD, 0, 0, 0 }}, {{ IF_EQUAL, 0, 1, PERF_EVENT_OPEN }}, {{ RETURN, 0, 0, {action} }}, {{ RETURN, 0, 0, ALLOW }},
            }})
            assert(C.prctl(22, 2, ffi.new("struct {{ short count; void *all; }}", 4, kept), 0, 0) == 0)"#
        ));
        let outcome = process.ljprof(&["attach"]).outcome();
        // Under a filter of its own, the command cannot read another's.
        if action == KILL || outcome.stderr.contains("only root can read") {
            assert_refused(&process, process.ljprof(&["attach"]), "seccomp filter");
        } else {
            assert!(outcome.status.success(), "{outcome}");
        }
        process.order("burn(0.01)");
    }
}

test_on!([luajit, musl]: a_thread_that_is_never_at_a_safe_point_is_given_up);
fn a_thread_that_is_never_at_a_safe_point_is_given_up(host: &Host) {
    let process = serving(host, "obey").bare().ready();
    process.order(r#"ffi.cdef("int dl_iterate_phdr(int (*)(void *, size_t, void *), void *);")"#);
    process.send_order(
        r#"C.dl_iterate_phdr(function() print("within") io.flush() repeat C.poll(nil, 0, 5) until os.remove("go") return 1 end, nil)"#,
    );
    process.wait_until("the callback", |it| it.stdout().contains("within"));
    assert_refused(&process, process.ljprof(&["attach"]), "never at a safe point");
    std::fs::write(process.path("go"), "").unwrap();
    attach(&process);
}

#[test]
fn a_static_program_is_named_as_such() {
    let process = Launch::new(cc::program("idle", &["-static"])).bare().ready();
    assert_refused(&process, process.ljprof(&["attach"]), "linked statically");
}

test_on!([musl]: the_library_that_is_needed_is_named);
fn the_library_that_is_needed_is_named(host: &Host) {
    let process = script(host, "steady").arg("idle").ready();
    let command = product::ljprof(&["attach", &process.pid().to_string()]);
    assert_refused(&process, command, "beside this one as libljprof-musl.so");
}

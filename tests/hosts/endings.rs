//! The capture is complete however the host ends.

use ljprof_core::event::Event;

use crate::harness::{Capture, Host, Launch, cc, repository};

const SCRIPT: &str = "tests/hosts/lua/ending.lua";

fn check_ending(launch: Launch, code: i32) -> Capture {
    let launch = launch.env("LJPROF_MEM_INTERVAL", "all");
    let (profiled, bare) = (launch.outcome(), launch.bare().outcome());
    assert_eq!(bare.status.code(), Some(code), "{bare}");
    assert_eq!((profiled.status, &profiled.stdout), (bare.status, &bare.stdout), "{profiled}");

    let capture = profiled.capture();
    capture.assert_complete();
    for metric in ["alloc-count", "live-count"] {
        assert_eq!(capture.folded(metric).under("last_words"), 123.0, "{metric}");
    }
    capture
}

test_on!(all: complete_after_a_return);
fn complete_after_a_return(host: &Host) {
    check_ending(host.script(SCRIPT).arg("return"), 0);
}

test_on!(all: complete_after_os_exit);
fn complete_after_os_exit(host: &Host) {
    check_ending(host.script(SCRIPT).arg("exit"), 7);
}

test_on!(all: complete_after_an_uncaught_error);
fn complete_after_an_uncaught_error(host: &Host) {
    check_ending(host.script(SCRIPT).arg("error"), 1);
}

// Tarantool 2.6 never calls `lua_close`, and its `os.exit` ignores the request.
test_on!(all: complete_after_os_exit_that_closes_the_vm);
fn complete_after_os_exit_that_closes_the_vm(host: &Host) {
    check_ending(host.script(SCRIPT).arg("close"), 9);
}

#[test]
fn complete_after_lua_close_alone() {
    let host = cc::program("closing_host", &["-lluajit-5.1"]);
    let capture = check_ending(Launch::new(host).arg(repository(SCRIPT)), 0);
    assert_eq!(capture.count(|event| matches!(event, Event::VmClosed { .. })), 1);
}

//! A page that goes away under a walk does the host no harm, and its own crashes stay its own.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harm_signals::{program, unchanged};
use crate::harness::{Host, Launch};

fn host() -> Launch {
    program("faults", &[]).env("LJPROF_HZ", "5000")
}

#[track_caller]
fn assert_unharmed(launch: Launch) {
    let outcome = unchanged(launch);
    assert!(outcome.stdout.ends_with("survived\nhandled: 0\n"), "{outcome}");
    let cpu = outcome.capture().folded("cpu");
    assert!(cpu.under("caller") > 0.7 * cpu.total(), "{cpu}");
}

#[test]
fn a_page_can_go_away_in_any_manner() {
    let host = host();
    for removal in ["unmap", "protect", "free", "truncate", "race"] {
        assert_unharmed(host.clone().args(["default", removal, "none"]));
    }
}

#[test]
fn a_page_can_go_away_whatever_the_host_does_with_the_signals() {
    let host = host();
    for signals in ["handle", "once", "sent", "ignore", "block", "syscall", "inline"] {
        assert_unharmed(host.clone().args([signals, "protect", "none"]));
    }
}

#[test]
fn a_crash_has_the_same_effect() {
    let host = host();
    let (segv, bus) = (Some(Signal::SEGV.as_raw()), Some(Signal::BUS.as_raw()));
    for (signals, ending, killer) in [
        ("default", "null", segv),
        ("default", "wild", segv),
        ("default", "kill", segv),
        ("default", "bus", bus),
        ("handle", "null", None),
        ("handle", "bus", None),
        ("once", "null", segv),
        ("ignore", "null", segv),
        ("ignore", "kill", None),
    ] {
        let launch = host.clone().args([signals, "protect", ending]);
        let (bare, profiled) = (launch.clone().bare().outcome(), launch.outcome());
        assert_eq!([bare.status.signal(), profiled.status.signal()], [killer; 2], "{profiled}");
        assert!(profiled.stdout == bare.stdout && bare.stdout.contains("survived"), "{profiled}");
    }
}

#[test]
fn a_sanitizer_reports_only_the_hosts_crash() {
    let flags = ["-lluajit-5.1", "-pthread", "-fsanitize=address", "-static-libasan"];
    let program = crate::harness::cc::compile("harm/faults", "sanitized_faults", &flags);
    let outcome = Launch::new(program).args(["default", "protect", "null"]).outcome();
    assert!(outcome.stdout.ends_with("survived\n"), "{outcome}");
    assert!(outcome.stderr.contains("SEGV on unknown address 0x000000000008"), "{outcome}");
}

test_on!([tarantool]: the_hosts_crash_report_names_its_own_fault);
fn the_hosts_crash_report_names_its_own_fault(host: &Host) {
    let crash = "for i = 1, 1e6 do G = {i} end require('ffi').cast('char *', 24)[0] = 1";
    let launch = host.command().args(["-e", crash]);
    let (bare, profiled) = (launch.clone().bare().outcome(), launch.outcome());
    assert_eq!(profiled.status.signal(), bare.status.signal());
    assert!(profiled.stderr.contains("addr: 0x18\n"), "{profiled}");
}

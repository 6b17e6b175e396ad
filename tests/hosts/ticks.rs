//! Ticks favour no part of a thread's life or of its loops, and are told from the host's signals.

use crate::harness::{Host, Launch, assert_near, cc};

fn check_halves(threads: &str, microseconds: &str, hz: &str) {
    let host = cc::program("short_threads", &["-lluajit-5.1", "-pthread"]);
    let outcome = Launch::new(host).args([threads, microseconds]).env("LJPROF_HZ", hz).run();
    let cpu = outcome.capture().folded("cpu");
    let (first, both) = (cpu.under("first"), cpu.under("first") + cpu.under("second"));
    assert_near("the first half's share", 100.0 * first / both, 50.0, 5.0);
    let spent: f64 = outcome.stdout.trim().parse().unwrap();
    // What the threads have spent includes opening their timers.
    assert_near("the part of their time in the halves", both / 1e6 / spent, 0.9, 0.15);
}

#[test]
fn the_halves_of_threads_as_long_as_a_period_are_equal() {
    check_halves("1500", "600", "997");
}

#[test]
fn the_halves_of_threads_shorter_than_a_period_are_equal() {
    check_halves("3500", "250", "997");
}

test_on!([luajit]: a_frame_loop_in_step_with_the_rate_gets_its_shares);
fn a_frame_loop_in_step_with_the_rate_gets_its_shares(host: &Host) {
    let script = host.script("tests/hosts/lua/frame_loop.lua").args(["2", "1000"]);
    let cpu = script.env("LJPROF_HZ", "500").run().capture().folded("cpu");
    let both = cpu.under("first") + cpu.under("second");
    assert_near("the first part's share", 100.0 * cpu.under("first") / both, 25.0, 5.0);
    assert_near("seconds", both / 1e6, 2.0, 0.1);
}

#[test]
fn a_hosts_descriptors_signal_it_and_our_timers_do_not() {
    let outcome = Launch::new(cc::program("own_async", &["-lluajit-5.1"])).run();
    assert_eq!(outcome.stdout, "0 missed, 0 strays\n");
    assert!(outcome.capture().samples() > 500, "{outcome}");
}

//! Our use of memory does the host no harm.

use crate::harness::{Host, Launch, Outcome, cc};

const OUT_OF_MEMORY: &str = "profiling has stopped: the system has no more memory for ljprof";

fn embedder(name: &str, flags: &[&str]) -> Launch {
    let flags = [flags, &["-lluajit-5.1", "-pthread"]].concat();
    Launch::new(cc::compile(&format!("harm/{name}"), &format!("harm_{name}"), &flags))
}

fn under_limit(host: &Host, arguments: [&str; 3], interval: &str) -> Outcome {
    let script = host.script("tests/hosts/lua/harm/memory_limit.lua").args(arguments);
    let outcome = script.env("LJPROF_MEM_INTERVAL", interval).run();
    assert!(outcome.capture().folded("alloc-bytes").under("before_the_limit") > 0.0);
    outcome
}

fn stops(outcome: &Outcome) -> usize {
    outcome.messages().iter().filter(|line| line.contains(OUT_OF_MEMORY)).count()
}

test_on!([luajit]: a_host_that_fills_its_limit_gets_its_own_error);
fn a_host_that_fills_its_limit_gets_its_own_error(host: &Host) {
    let mut all_stops = 0;
    for (resource, spare, interval) in
        [("AS", "2500", "64KiB"), ("AS", "0", "all"), ("AS", "20000", "64"), ("DATA", "9000", "64")]
    {
        let outcome = under_limit(host, [resource, spare, "fill"], interval);
        assert_eq!(outcome.stdout, "false\tnot enough memory\n");
        assert!(stops(&outcome) <= 1 && outcome.host_stderr().is_empty(), "{}", outcome.stderr);
        all_stops += stops(&outcome);
    }
    assert!(all_stops > 0, "ljprof never ran out");
}

test_on!([luajit, tarantool]: a_request_beyond_the_reserve_stops_only_the_recording);
fn a_request_beyond_the_reserve_stops_only_the_recording(host: &Host) {
    let outcome = under_limit(host, ["AS", "8000", "load"], "64KiB");
    assert_eq!(outcome.stdout, "true\tnil\n");
    assert_eq!(stops(&outcome), 1, "{}", outcome.stderr);
    outcome.capture().assert_complete();
}

#[test]
fn a_leak_checker_finds_nothing_of_ours() {
    let outcome = embedder("sanitized", &["-fsanitize=address", "-static-libasan"]).run();
    assert!(outcome.host_stderr().is_empty(), "{}", outcome.stderr);
    assert!(outcome.capture().allocations() > 0);
}

#[test]
fn the_hosts_malloc_is_left_alone() {
    let asked = |outcome: &Outcome| outcome.stdout.trim().parse::<u64>().unwrap();
    let bare = embedder("own_malloc", &[]).bare().run();
    let profiled = embedder("own_malloc", &[]).run();
    assert!(profiled.capture().allocations() > 0);
    // The C library itself takes a little for each thread that we start.
    assert!(asked(&profiled) < asked(&bare) + 8192, "{} and {}", bare.stdout, profiled.stdout);
}

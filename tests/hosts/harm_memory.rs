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

#[test]
fn a_fork_can_come_in_the_middle_of_an_allocation() {
    assert_eq!(embedder("forking_loader", &[]).run().stdout, "200 forks, 0 failures\n");
}

/// The KiB that ljprof adds with all the VMs open, and with all closed.
fn added_by_vms(arguments: [&str; 2], interval: &str) -> [i64; 2] {
    let resident = |outcome: &Outcome| -> Vec<i64> {
        outcome.stdout.lines().map(|line| line.parse().unwrap()).collect()
    };
    let crowd = || embedder("vm_crowd", &[]).args(arguments);
    let profiled = crowd().env("LJPROF_MEM_INTERVAL", interval).run();
    assert!(profiled.capture().json_report().is_object());
    let (with, without) = (resident(&profiled), resident(&crowd().bare().run()));
    let added = [with[0] - without[0], with[1] - without[1]];
    println!("{added:?} KiB added");
    added
}

#[test]
fn two_thousand_vms_take_little_and_give_it_back() {
    let [open, closed] = added_by_vms(["2000", "3"], "32KiB");
    assert!(open < 160 << 10 && closed < 30 << 10, "{open} and {closed} KiB");
}

#[test]
fn a_vm_takes_little_when_every_allocation_is_recorded() {
    let [open, _] = added_by_vms(["200", "5"], "all");
    assert!(open < 200 * 512, "{open} KiB");
}

#[test]
fn a_thread_is_sampled_while_another_loads_code_into_its_vm() {
    let outcome = embedder("shared_vm", &[]).env("LJPROF_HZ", "10000").run();
    let cpu = outcome.capture().folded("cpu");
    let waiting = |name| cpu.sum(|stack| stack.has("work_unlocked") && stack.has(name));
    println!("{} of {} met a change", waiting("[unknown]"), cpu.under("work_unlocked"));
    assert!(waiting("waiter") > 0.3 * cpu.under("work_unlocked"), "{cpu}");
    assert_eq!(waiting("<anonymous>") + waiting("f"), 0.0, "{cpu}");
    // A marker would take the place of the native frames, so the caller tells whose it is.
    let is_vm_work = |name| cpu.sum(|stack| stack.has("waiter") && stack.has(name));
    assert_eq!(["[GC]", "[trace exit]"].map(is_vm_work), [0.0; 2], "{cpu}");
}

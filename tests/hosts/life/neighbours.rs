//! What the host does with signals, hooks, its allocator and its stacks works as it always did.

use std::os::unix::process::ExitStatusExt;

use super::{script, work_in};
use crate::harness::{Host, Launch, Outcome, cc};

/// In each, the tool and ljprof work together under `both`.
const ORDERS: [&str; 4] = [
    "start tool toggle both toggle tool stop",
    "start tool toggle both stop ours toggle",
    "toggle ours start both toggle tool stop",
    "toggle ours start both stop ours toggle",
];

/// Runs the tool in every order, and checks ljprof's side of it.
fn beside(host: &Host, tool: &str, check: impl Fn(&Outcome, u32)) {
    for order in ORDERS {
        let launch = script(host, "neighbours.lua").arg(tool).args(order.split(' '));
        let launch = launch.file("log", "").env("LJPROF_LOG_FILE", "log");
        let launch = launch.env("LJPROF_START", "manual");
        let outcome = launch.run();
        let expected = if order.contains("ours") { "both+ours" } else { "both" };
        assert_eq!(work_in(&outcome.capture(), &["both", "ours", "tool"]), expected, "{order}");
        check(&outcome, 1 + order.matches("tool").count() as u32);
    }
}

/// What the tool counted, and the script's last line.
fn counted(outcome: &Outcome) -> (u32, &str) {
    let (counts, last) = outcome.stdout.trim().rsplit_once('\n').unwrap();
    let count = |line: &str| line.split_whitespace().next().unwrap().parse::<u32>().expect(line);
    (counts.lines().map(count).sum(), last)
}

/// The tool samples every 10 ms of CPU time, and can miss one as it starts and one as it stops.
fn check_samples(outcome: &Outcome, _: u32) {
    let (samples, times) = counted(outcome);
    let due: Vec<_> = times.split(' ').map(|time| time.parse::<u32>().unwrap() / 10).collect();
    println!("the tool's samples: {samples}, expected {due:?}");
    assert!(due[0] > 4 && (due[0] - 2..=due[1] + 1).contains(&samples), "{outcome}");
}

test_on!([luajit, tarantool]: jit_p_keeps_its_sample_count);
fn jit_p_keeps_its_sample_count(host: &Host) {
    beside(host, "jit.p", check_samples);
}

test_on!([luajit]: a_debug_hook_sees_the_same_lines);
fn a_debug_hook_sees_the_same_lines(host: &Host) {
    beside(host, "hook", |outcome, pieces| {
        // A line event for each of 1000 turns of the loop, and for two more lines.
        assert_eq!(counted(outcome).0, 1002 * pieces);
    });
}

#[test]
#[ignore = "needs LJTEST_EXTRA_HOSTS"]
fn tarantools_own_profilers_keep_working() {
    let mut hosts = crate::harness::hosts::extra();
    let has_them = "os.exit(misc and misc.sysprof and 0 or 1)";
    hosts.retain(|host| host.command().bare().args(["-e", has_them]).outcome().status.success());
    assert!(!hosts.is_empty(), "LJTEST_EXTRA_HOSTS lists no program with misc.sysprof");
    for host in &hosts {
        beside(host, "sysprof", check_samples);
        beside(host, "memprof", |outcome, pieces| {
            let report = outcome.capture_at("memprof.bin").ljprof(&["memprof"]).stdout;
            assert!(report.contains(&format!(": {} events", 1000 * pieces)), "{report}");
        });
    }
}

#[test]
fn an_allocator_wrapper_sees_the_same_calls() {
    let host = cc::program("wrapping_host", &["-lluajit-5.1"]);
    for order in [["before", "keep"], ["after", "keep"], ["after", "unwrap"], ["before", "unwrap"]]
    {
        let launch = Launch::new(&host).args(order).env("LJPROF_MEM_INTERVAL", "all");
        let (profiled, bare) = (launch.run(), launch.bare().run());
        assert_eq!(profiled.stdout, bare.stdout, "{order:?}");
        let tables = profiled.capture().folded("alloc-count").under("tables");
        if order == ["before", "unwrap"] {
            // The host has put back an allocator that is older than our hook.
            assert_eq!(tables, 1001.0);
        } else {
            assert_eq!((tables, profiled.messages().len()), (2002.0, 2), "{order:?}\n{profiled}");
        }
    }
}

test_on!([tarantool]: the_crash_handler_sees_a_real_crash);
fn the_crash_handler_sees_a_real_crash(host: &Host) {
    let launch = script(host, "crash.lua").env("LJPROF_HZ", "10000");
    let (profiled, bare) = (launch.outcome(), launch.bare().outcome());
    assert!(bare.status.signal().is_some(), "{bare}");
    assert_eq!(profiled.status.signal(), bare.status.signal(), "{profiled}");
    assert_eq!(profiled.stderr.matches("Segmentation fault").count(), 1, "{profiled}");
    assert!(profiled.stderr.contains("addr: 0x8\n"), "{profiled}");
}

test_on!([luajit]: blocking_calls_are_not_interrupted);
fn blocking_calls_are_not_interrupted(host: &Host) {
    let launch = script(host, "blocking.lua").env("LJPROF_HZ", "10000");
    for launch in [launch.clone(), launch.through([cc::program("refuse_perf", &[])])] {
        // A thread that wakes in step with the kernel's tick can miss nearly all of its own.
        let mut samples = 0;
        let is_enough = |_| {
            let outcome = launch.run();
            assert_eq!(outcome.stdout, "0\n");
            samples += outcome.capture().samples();
            samples > 10
        };
        assert!((0..20).any(is_enough), "{samples} samples");
    }
}

test_on!([tarantool]: a_small_fiber_stack_is_enough);
fn a_small_fiber_stack_is_enough(host: &Host) {
    let launch = script(host, "cramped.lua").env("LUA_CPATH", cc::module("small_stack"));
    let outcome = launch.env("LJPROF_HZ", "10000").env("LJPROF_MEM_INTERVAL", "all").run();
    assert_eq!(outcome.stdout, "done\n");
    assert_eq!(work_in(&outcome.capture(), &["cramped"]), "cramped");
}

#[test]
fn an_allocator_that_bypasses_ours_is_noticed() {
    let host = cc::program("wrapping_host", &["-lluajit-5.1"]);
    let process = Launch::new(&host).args(["before", "unwrap", "forever"]).spawn();
    process.wait_for_message("has replaced VM 1's allocator", 1);
    let report = process.finish_file("stop").ljprof(&["report"]);
    assert!(report.stderr.contains("freed blocks can show as live"), "{report}");
}

#[test]
fn an_allocator_can_be_lent_to_another_vm() {
    let host = cc::program("lending_host", &["-lluajit-5.1"]);
    let capture = Launch::new(&host).env("LJPROF_MEM_INTERVAL", "all").run().capture();
    let counts = capture.folded("alloc-count");
    for name in ["borrowing", "third"] {
        assert_eq!(counts.under(name), 1000.0, "{counts}");
    }
}

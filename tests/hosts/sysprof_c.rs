//! The `luaM_sysprof_*` functions. The C host checks each status itself.

use crate::harness::dumps::{self, counts, sum};
use crate::harness::{Launch, Outcome, cc, hosts, product};

/// Gives the stacks in its last stream, which must hold each sample that was counted.
fn play(scenario: &str) -> (Outcome, Vec<(String, u64)>) {
    let refuser = cc::library("refuse_threads", "librefuse_threads.so", &[]);
    let [library, refuser] =
        [product::library().to_owned(), refuser].map(|path| path.display().to_string());
    let host = cc::program("sysprof_host", &["-lluajit-5.1", &library, &refuser]);
    let outcome = Launch::new(host).arg(scenario).run();
    let stacks = dumps::cpu(outcome.path("cpu.bin"));
    println!("{scenario}: {} samples, {} in traces", sum(&stacks, ""), sum(&stacks, "TRACE"));
    assert_eq!(sum(&stacks, "").to_string(), outcome.stdout.trim());
    assert!(!stacks.is_empty());
    (outcome, stacks)
}

#[test]
fn each_status_is_given() {
    let (_, leaves) = play("statuses");
    assert!(sum(&leaves, "=host:0;") > sum(&leaves, "") / 2, "{leaves:?}");
}

#[test]
fn a_coroutine_that_alternates_c_and_lua_is_walked() {
    for (scenario, in_lua) in [("jit", "TRACE"), ("no_jit", "=host:1;=host:1;")] {
        let (_, stacks) = play(scenario);
        assert!(sum(&stacks, in_lua) > 0, "{stacks:?}");
        let recurses = |stack: &str| stack.matches("fibonacci_in_c:").count() >= 4;
        assert!(stacks.iter().any(|(stack, _)| recurses(stack)), "{stacks:?}");
    }
}

#[test]
fn failures_and_a_closed_vm_leave_nothing_behind() {
    let (outcome, _) = play("failures");
    outcome.assert_said(&["memprof's output is incomplete: No space left on device"]);
    assert!(sum(&counts(&dumps::memory(outcome.path("closed.bin")).alloc), "=host:2") > 0);
    assert!(!outcome.path("late.bin").exists());
}

#[test]
fn the_hosts_own_time_is_counted() {
    let (_, stacks) = play("outside_lua");
    assert!(sum(&stacks, "spin_in_host:") > 150, "{stacks:?}");
}

#[test]
fn a_backtracer_gives_sysprofs_host_stacks_and_no_others() {
    let (outcome, stacks) = play("backtracer");
    for name in ["statuses:", "fibonacci_in_c:"] {
        assert_eq!(sum(&stacks, name), sum(&stacks, ""), "{stacks:?}");
    }
    assert!(sum(&stacks, "=host:0;") > 0 && sum(&stacks, "spin_in_host") == 0, "{stacks:?}");
    let cpu = outcome.capture().folded("cpu");
    assert!(cpu.under("spin_in_host") > 0.0 && cpu.under("fibonacci_in_c") == 0.0, "{cpu}");
}

#[test]
fn a_library_with_its_own_sysprof_keeps_it() {
    let library = cc::module("own_sysprof").with_file_name("own_sysprof.so");
    let code = format!(
        "local ffi = require('ffi') ffi.cdef('int own_samples(void)') \
         print(ffi.load({library:?}).own_samples())"
    );
    for mode in ["on", "off"] {
        let launch = hosts::luajit().command().env("LJPROF", mode).args(["-e", &code]);
        assert_eq!(launch.run().stdout, "4242\n", "{mode}");
    }
}

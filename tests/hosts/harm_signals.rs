//! A host's signals, masks and alternate stacks are as without ljprof, and it is sampled meanwhile.

use rustix::process::Signal;

use crate::harness::nginx::Nginx;
use crate::harness::{Host, Launch, Outcome, cc};

pub fn program(name: &str, flags: &[&str]) -> Launch {
    // Binding a symbol at its first call takes more stack than some of these hosts have.
    let flags = [flags, &["-lluajit-5.1", "-pthread", "-Wl,-z,now"]].concat();
    Launch::new(cc::compile(&format!("harm/{name}"), name, &flags))
}

/// Runs it with ljprof, which must not change what it prints.
#[track_caller]
pub fn unchanged(launch: Launch) -> Outcome {
    let (bare, profiled) = (launch.clone().bare().run(), launch.run());
    assert_eq!(profiled.stdout, bare.stdout);
    profiled
}

/// Each of these functions has run for 50 ms at least.
#[track_caller]
pub fn assert_sampled(outcome: &Outcome, functions: &[&str]) {
    let cpu = outcome.capture().folded("cpu");
    for function in functions {
        assert!(cpu.under(function) > 20_000.0, "{function}\n{cpu}");
    }
}

#[test]
fn every_way_to_set_an_action_is_followed() {
    let host = program("setting", &[]);
    assert_sampled(&unchanged(host.clone().arg("prof")), &["spin"]);
    let toggled = unchanged(host.arg("toggle").env("LJPROF_START", "manual"));
    assert!(!toggled.captures().is_empty(), "{toggled}");
}

#[test]
fn a_program_built_for_gprof_keeps_its_profile() {
    let host = cc::compile("harm/gprof", "gprof", &["-pg", "-lluajit-5.1"]);
    let outcome = Launch::new(host).run();
    assert!(outcome.path("gmon.out").exists(), "{outcome}");
    assert_sampled(&outcome, &["spin", "resumed"]);
}

#[test]
fn a_thread_that_blocks_sigprof_is_sampled_and_sees_no_tick() {
    let host = program("blocking", &[]);
    let without_perf = host.clone().through([cc::program("refuse_perf", &[])]);
    for launch in [host.clone().arg("before"), host.arg("after"), without_perf.arg("after")] {
        assert_sampled(&unchanged(launch), &["blocked", "born_blocked", "blocked_again"]);
    }
}

test_on!(main: a_host_that_starts_with_sigprof_blocked_is_sampled);
fn a_host_that_starts_with_sigprof_blocked_is_sampled(host: &Host) {
    let launch = host.script("tests/hosts/lua/harm/unloading.lua");
    assert_sampled(&launch.through(["env", "--block-signal=PROF"]).run(), &["spin"]);
}

test_on!([nginx]: a_thread_pool_is_sampled);
fn a_thread_pool_is_sampled(host: &Host) {
    let directives = "master_process off; thread_pool pool threads=1;";
    let nginx = Nginx::start(host, "tests/hosts/lua/harm/pooled.lua", directives, |it| it);
    let response = nginx.get();
    assert!(response.ends_with("true done\n"), "{response}\n{}", nginx.process.stderr());
    nginx.process.signal(Signal::QUIT);
    assert_sampled(&nginx.process.wait(), &["pooled"]);
}

#[test]
fn a_small_or_busy_alternate_stack_takes_no_sample() {
    let host = program("alternate_stack", &[]);
    for when in ["before", "after"] {
        for usage in ["unused", "busy", "disarming", "overflow"] {
            let outcome = unchanged(host.clone().args([when, usage]));
            assert_eq!(outcome.stdout.contains("on its own 1"), usage != "unused", "{outcome}");
            assert_sampled(&outcome, &["spin"]);
        }
    }
}

//! LuaJIT is reached in programs that link it as a shared library, or load it late.

use rustix::process::Signal;

use crate::harness::nginx::Nginx;
use crate::harness::{Capture, Host, Launch, hosts};

const SCRIPT: &str = "tests/hosts/lua/busy.lua";

fn check_profile(capture: &Capture) {
    capture.assert_complete();
    let (cpu, memory) = (capture.folded("cpu"), capture.folded("alloc-bytes"));
    assert!(cpu.under("spin") > 100_000.0, "{cpu}");
    assert!(memory.under("allocate") > 3e6, "{memory}");
}

test_on!([nvim, sysbench, lupa]: a_script_is_profiled);
fn a_script_is_profiled(host: &Host) {
    let outcome = host.script(SCRIPT).run();
    assert!(outcome.stdout.contains("done\n"), "{outcome}");
    check_profile(&outcome.capture());
}

test_on!([nginx]: a_request_is_profiled);
fn a_request_is_profiled(host: &Host) {
    let nginx = Nginx::start(host, SCRIPT, "master_process off;", |launch| launch);
    assert!(nginx.get().starts_with("HTTP/1.1 200"), "{}", nginx.process.stderr());
    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    assert!(outcome.status.success(), "{outcome}");
    check_profile(&outcome.capture());
}

test_on!([wrk]: a_load_script_is_profiled);
fn a_load_script_is_profiled(host: &Host) {
    let nginx = Nginx::start(&hosts::nginx(), SCRIPT, "master_process off;", Launch::bare);
    let outcome = host.script(SCRIPT).args(["-t1", "-c1", "-d1s", &nginx.url()]).run();
    check_profile(&outcome.capture());
}

//! The probe finds what a debugger shows in each host.

use crate::harness::Host;

fn assert_layout(host: &Host, is_gc64: &str, layout: &str) {
    let outcome = host.command().args(["-e", "os.exit(0)"]).env("LJPROF_LOG", "debug").run();
    outcome.assert_said(&[
        "stacks check out",
        &format!("GC64: {is_gc64}; JIT: yes; lines in traces: yes"),
    ]);
    outcome.assert_said(&[layout]);
}

test_on!([tarantool]: tarantool_2_6);
fn tarantool_2_6(host: &Host) {
    assert_layout(host, "no", "vmstate 120, cur_L 280, jit_base 284, string header 16, C state 1");
}

test_on!([luajit, luajit2]: luajit_of_2022_and_2023);
fn luajit_of_2022_and_2023(host: &Host) {
    assert_layout(host, "yes", "vmstate 184, cur_L 368, jit_base 376, string header 24, C state 1");
}

test_on!([newest, assertions]: luajit_of_2026);
fn luajit_of_2026(host: &Host) {
    assert_layout(host, "yes", "vmstate 184, cur_L 376, jit_base 384, string header 24, C state 1");
}

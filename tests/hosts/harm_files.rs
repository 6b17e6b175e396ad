//! A library's file can change under a running host.

use std::fs;

use crate::harness::{Host, Outcome, cc};

fn change(host: &Host, how: &str) -> Outcome {
    let build = |name, flags| fs::read(cc::library("harm/spinner", name, flags)).unwrap();
    let outcome = host
        .script("tests/hosts/lua/harm/changed_library.lua")
        .arg(how)
        .file("plugin.so", build("harm_spinner.so", &["-Wl,--build-id"]))
        .file("other.so", build("harm_other.so", &["-Wl,--build-id", "-O0"]))
        .env("LJPROF_MEM_INTERVAL", "4KiB")
        .run();
    assert_eq!(outcome.stdout, "survived\n");
    outcome
}

fn assert_named(outcome: &Outcome) {
    let cpu = outcome.capture().folded("cpu");
    for name in ["first_spin", "second_spin"] {
        assert!(cpu.under(name) > 0.1 * cpu.total(), "{cpu}");
    }
}

test_on!([luajit, tarantool]: an_unloaded_library_is_truncated);
fn an_unloaded_library_is_truncated(host: &Host) {
    assert_named(&change(host, "truncated_after_unloading"));
}

test_on!([luajit]: a_library_on_the_stack_is_truncated);
fn a_library_on_the_stack_is_truncated(host: &Host) {
    change(host, "truncated_on_the_stack");
}

test_on!([luajit, tarantool]: a_replaced_library_keeps_its_names);
fn a_replaced_library_keeps_its_names(host: &Host) {
    assert_named(&change(host, "replaced"));
}

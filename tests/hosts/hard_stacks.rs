//! Stacks are whole and true while the VM switches, and through native frames that are unusual.

use std::path::Path;

use crate::harness::{Folded, Host, Launch, Stack, cc, is_emulated};

fn sample(launch: Launch) -> Folded {
    launch.env("LJPROF", "cpu").env("LJPROF_HZ", "5000").run().capture().folded("cpu")
}

fn script(host: &Host, name: &str) -> Launch {
    host.script(&format!("tests/hosts/lua/switches/{name}.lua"))
}

/// Under emulation, one sample of a host's slow start would outweigh the bound on what is unknown.
fn timed_script(host: &Host, name: &str) -> Launch {
    script(host, name).args(is_emulated().then_some("8"))
}

fn native(host: &Host, library: &Path, function: &str) -> Folded {
    sample(script(host, "native").arg(library).arg(function))
}

#[track_caller]
fn assert_known(cpu: &Folded) {
    let share = cpu.under("[unknown]") / cpu.total();
    println!("{:.2}% is unknown", 100.0 * share);
    assert!(share < 0.005, "{cpu}");
}

/// Those of its frames that are among `names`, root first.
fn outline(stack: &Stack, names: &[&str]) -> String {
    let frames = stack.frames.iter().map(|frame| frame.name());
    frames.filter(|name| names.contains(name)).collect::<Vec<_>>().join(";")
}

/// Each stack of the script must follow one of the `paths` for a part of its way, and each path
/// must be followed to its end.
#[track_caller]
fn assert_paths(cpu: Folded, file: &str, paths: &[&str]) {
    assert_known(&cpu);
    let names: Vec<_> = paths.iter().flat_map(|path| path.split(';')).collect();
    let cpu = cpu.of_script(file);
    for stack in cpu.stacks.iter().filter(|stack| !stack.has("[unknown]")) {
        let outline = outline(stack, &names);
        assert!(paths.iter().any(|path| path.starts_with(&outline)), "{stack}");
    }
    for path in paths {
        assert!(cpu.sum(|stack| outline(stack, &names) == *path) > 0.0, "{path}\n{cpu}");
    }
}

test_on!(main + no_gc64: coroutine_switches_are_followed);
fn coroutine_switches_are_followed(host: &Host) {
    let paths = ["consume;yielder", "consume;brief"];
    assert_paths(sample(script(host, "coroutines")), "coroutines.lua", &paths);
}

test_on!(main + no_gc64: callbacks_keep_their_order);
fn callbacks_keep_their_order(host: &Host) {
    let paths = ["sort;qsort_r;outer;sort;qsort_r;inner", "sort_table;table.sort;less"];
    assert_paths(sample(timed_script(host, "callbacks")), "callbacks.lua", &paths);
}

test_on!(main + no_gc64 + musl: errors_are_followed_while_they_unwind);
fn errors_are_followed_while_they_unwind(host: &Host) {
    let paths =
        ["attempt;raise", "attempt;string.gsub;raise", "attempt;index_nil", "compiled;index_nil"];
    assert_paths(sample(timed_script(host, "errors")), "errors.lua", &paths);
}

test_on!([newest, no_gc64]: the_interpreters_routines_keep_their_c_callers);
fn the_interpreters_routines_keep_their_c_callers(host: &Host) {
    // Each lookup converts its key in one of them.
    let code = "local t = setmetatable({}, {__index = {}}) for i = 1, 1e7 do local _ = t[i] end";
    assert_known(&sample(host.command().args(["-joff", "-e", code])));
}

test_on!([tarantool] + extra_tarantool: a_crowd_of_fibers_is_followed);
fn a_crowd_of_fibers_is_followed(host: &Host) {
    let paths = ["fiber_loop;yielder;lbox_fiber_yield"];
    assert_paths(sample(script(host, "fiber_crowd")), "fiber_crowd.lua", &paths);
}

test_on!([tarantool, luajit]: cpp_exceptions_are_followed);
fn cpp_exceptions_are_followed(host: &Host) {
    let library = cc::compile_with("c++", "frames/throwing", "throwing.so", &["-shared", "-fPIC"]);
    for function in ["caught", "uncaught"] {
        let path = format!("caller;pcall;{function};_Unwind_RaiseException");
        let cpu = native(host, &library, function);
        assert_known(&cpu);
        let names: Vec<_> = path.split(';').collect();
        assert!(
            cpu.sum(|stack| outline(stack, &names) == path) > 0.2 * cpu.under("caller"),
            "{cpu}"
        );
    }
}

/// Every stack that ends in `leaf` must have all of `path`, and end with `end` and nothing between.
#[track_caller]
fn assert_leaf(cpu: &Folded, path: &str, end: &str) {
    assert!(cpu.under("leaf") > 0.5 * cpu.under("caller"), "{cpu}");
    let names: Vec<_> = path.split(';').collect();
    for stack in cpu.stacks.iter().filter(|stack| stack.has("leaf")) {
        let all: Vec<_> = stack.frames.iter().map(|frame| frame.name()).collect();
        assert!(outline(stack, &names) == path && all.join(";").ends_with(end), "{stack}");
    }
}

test_on!([luajit]: a_context_that_is_ending_keeps_its_callers);
fn a_context_that_is_ending_keeps_its_callers(host: &Host) {
    let library = cc::library("frames/unusual", "unusual.so", &[]);
    let cpu = native(host, &library, "ending_stack");
    let with_callers = cpu.sum(|stack| stack.has("setcontext") && stack.has("switch_to"));
    assert!(with_callers > 0.8 * cpu.under("setcontext"), "{cpu}");
}

test_on!([tarantool, luajit]: unusual_native_frames_keep_their_callers);
fn unusual_native_frames_keep_their_callers(host: &Host) {
    let library = cc::library("frames/unusual", "unusual.so", &[]);
    for (function, end) in [
        ("realigned", "realigned;middle;aligned;leaf"),
        ("other_stack", "other_stack;middle;switcher;switch_to;busy;leaf"),
        ("alternate_stack", "handler;busy;leaf"),
    ] {
        let cpu = native(host, &library, function);
        assert_known(&cpu);
        assert_leaf(&cpu, &format!("caller;pcall;{function};middle;leaf"), end);
    }
}

test_on!([tarantool, luajit]: code_with_no_unwind_table_keeps_its_callers);
fn code_with_no_unwind_table_keeps_its_callers(host: &Host) {
    let library =
        cc::library("frames/unusual", "no-table.so", &["-fno-asynchronous-unwind-tables"]);
    let cpu = native(host, &library, "realigned");
    assert_known(&cpu);
    assert_leaf(&cpu, "caller;pcall;leaf", "realigned;middle;aligned;leaf");
}

test_on!([luajit, no_gc64]: a_stack_with_no_link_keeps_its_lua_callers_and_marks_the_gap);
fn a_stack_with_no_link_keeps_its_lua_callers_and_marks_the_gap(host: &Host) {
    let cpu = native(host, &cc::library("frames/unusual", "unusual.so", &[]), "detached_stack");
    assert_leaf(&cpu, "caller;pcall;leaf", "detached_stack;[unknown];unlinked;busy;leaf");
}

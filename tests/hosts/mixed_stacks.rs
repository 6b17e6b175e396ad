//! Native and Lua frames come in the order of their calls.

use crate::harness::{Capture, Folded, Host, Stack, cc};

/// Whether the stack has these frames in this order, with any between them.
fn has_in_order(stack: &Stack, names: &[&str]) -> bool {
    let mut frames = stack.frames.iter();
    names.iter().all(|&name| frames.any(|frame| frame.name() == name))
}

/// Every stack that holds the last of `names` must hold them all.
#[track_caller]
fn assert_order(folded: &Folded, names: &[&str]) {
    let all = folded.under(names[names.len() - 1]);
    let ordered = folded.sum(|stack| has_in_order(stack, names));
    assert!(all > 0.0 && ordered >= 0.99 * all, "{names:?}: {ordered} of {all}\n{folded}");
}

fn sandwich(host: &Host, output: &str, flags: &[&str]) -> Capture {
    let module = cc::library("relay", output, &[&["-fomit-frame-pointer"], flags].concat());
    let launch = host.script("tests/hosts/lua/sandwich.lua");
    launch
        .file("relay.so", std::fs::read(module).unwrap())
        .env("LUA_CPATH", "./?.so")
        .run()
        .capture()
}

test_on!(main + no_gc64: lua_calls_c_which_calls_lua);
fn lua_calls_c_which_calls_lua(host: &Host) {
    let capture = sandwich(host, "relay.so", &[]);
    let cpu = capture.folded("cpu");
    let to_c = ["main chunk", "through_module", "relay", "relay_outer", "relay_inner"];
    assert_order(&cpu, &to_c);
    assert_order(&cpu, &[&to_c[..], &["relayed"]].concat());
    assert_order(&cpu, &["main chunk", "through_ffi", "qsort_r", "compare"]);
    let allocated = capture.folded("alloc-bytes").of_script("sandwich.lua");
    assert_order(&allocated, &[&to_c[..], &["lua_newuserdata"]].concat());

    let lua_only = capture.folded_with(&["--frames", "lua"]);
    assert!(lua_only.under("relay") > 0.0 && lua_only.under("relay_inner") == 0.0, "{lua_only}");
    assert_eq!(
        cpu.sum(|stack| stack.frames.iter().any(|frame| frame.text.starts_with("lj_vm"))),
        0.0,
        "{cpu}"
    );
}

test_on!([luajit]: code_with_no_symbol_shows_as_an_offset);
fn code_with_no_symbol_shows_as_an_offset(host: &Host) {
    let cpu = sandwich(host, "relay-stripped.so", &["-s"]).folded_with(&["--frames", "all"]);
    let offsets = |stack: &Stack| {
        stack.frames.iter().filter(|frame| frame.text.starts_with("relay.so+0x")).count()
    };
    assert!(
        cpu.sum(|stack| has_in_order(stack, &["relay", "relayed"]) && offsets(stack) == 2)
            >= 0.99 * cpu.under("relayed"),
        "{cpu}"
    );
    assert!(cpu.under("relayed") > 0.0 && cpu.under("luaopen_relay") == 0.0, "{cpu}");
}

test_on!([tarantool, luajit]: a_library_is_not_mistaken_for_the_last_at_its_address);
fn a_library_is_not_mistaken_for_the_last_at_its_address(host: &Host) {
    let plugins = ["first", "second"]
        .map(|name| cc::library("plugin", &format!("{name}.so"), &[&format!("-DPLUGIN={name}")]));
    let cpu =
        host.script("tests/hosts/lua/plugins.lua").args(plugins).run().capture().folded("cpu");
    for (user, function) in [("use_first", "first"), ("use_second", "second")] {
        assert_order(&cpu, &[user, function]);
        assert!(cpu.under(function) > 0.8 * cpu.under(user), "{cpu}");
    }
}

test_on!([tarantool] + extra_tarantool: tarantools_engine_shows_under_lua);
fn tarantools_engine_shows_under_lua(host: &Host) {
    let cpu = host.script("tests/hosts/lua/storage.lua").run().capture().folded("cpu");
    let in_engine = |stack: &Stack| {
        stack.frames.iter().any(|frame| frame.text.contains("memtx_space_execute_replace"))
    };
    let under_lua = cpu.sum(|stack| {
        in_engine(stack) && has_in_order(stack, &["fiber_loop", "write_rows", "lbox_replace"])
    });
    println!("{under_lua} of {} µs in the engine are under write_rows", cpu.sum(in_engine));
    assert!(under_lua > 0.1 * cpu.total() && under_lua >= 0.95 * cpu.sum(in_engine), "{cpu}");
    let in_c = cpu.under("lbox_replace");
    assert!(
        cpu.sum(|stack| has_in_order(stack, &["write_rows", "lbox_replace"])) >= 0.95 * in_c,
        "{cpu}"
    );
    for procedure in ["api.get_order", "api.put_order"] {
        assert!(cpu.sum(|stack| has_in_order(stack, &[procedure, "work"])) > 50_000.0, "{cpu}");
    }
}

test_on!(main + no_gc64: samples_reach_their_root);
fn samples_reach_their_root(host: &Host) {
    let (mut rooted, mut total) = (0.0, 0.0);
    for (workload, size) in
        [("service", None), ("churn", None), ("leak", Some("300000")), ("inlined", Some("3000000"))]
    {
        let launch = host.script(&format!("tests/workloads/{workload}.lua")).args(size);
        let cpu = launch.env("LJPROF_HZ", "4000").run().capture().folded("cpu");
        let reached = cpu.sum(|stack| !stack.has("[unknown]") && !stack.has("[truncated]"));
        println!("{workload}: {:.2}% reach their root", 100.0 * reached / cpu.total());
        (rooted, total) = (rooted + reached, total + cpu.total());
    }
    assert!(rooted >= 0.995 * total, "{rooted} of {total}");
}

//! A name is that of the function that ran, and no two functions share a row.

use std::collections::BTreeSet;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::nginx::Nginx;
use crate::harness::{Capture, Folded, Host, Launch, Stack, cc, hosts, repository};

fn script(host: &Host, name: &str) -> Launch {
    host.script(&format!("tests/hosts/lua/names/{name}.lua"))
}

fn with_stripped(launch: Launch, module: &str) -> Launch {
    let built = cc::library(module, &format!("{module}-no-symbols.so"), &["-s"]);
    launch.file(&format!("{module}.so"), std::fs::read(built).unwrap()).env("LUA_CPATH", "./?.so")
}

/// The weight of the stacks that end in a frame of this name.
fn own(folded: &Folded, name: &str) -> f64 {
    folded.sum(|stack| stack.frames.last().unwrap().name() == name)
}

#[track_caller]
fn assert_near(what: &str, found: f64, due: f64, tolerance: f64, folded: &Folded) {
    assert!((found / due - 1.0).abs() < tolerance, "{what} has {found}, not {due}:\n{folded}");
}

test_on!(main + no_gc64: closures_of_one_wrapper_keep_their_own_names);
fn closures_of_one_wrapper_keep_their_own_names(host: &Host) {
    for (interval, tolerance) in [("all", 0.02), ("512", 0.05)] {
        let launch = with_stripped(script(host, "wrapped"), "relay");
        let capture = launch.env("LJPROF_MEM_INTERVAL", interval).run().capture();
        let bytes = capture.folded("alloc-bytes");
        let stored = ["api.ping", "api.login", "api.export", "api.v2.health", "<anonymous>"];
        let jobs = ["api.job1", "api.job2", "api.job3", "api.job4", "api.job5"];
        let under = |folded: &Folded, name: &str| {
            let text = format!("{name} (wrapped.lua:14)");
            folded.sum(|stack| stack.frames.iter().any(|frame| frame.text == text))
        };
        for (name, blocks) in stored.into_iter().zip(1..).chain(jobs.into_iter().zip(1..)) {
            let due = f64::from(blocks) * 2.0 * 100.0 * 8070.0;
            assert_near(name, under(&bytes, name), due, tolerance, &bytes);
        }
        assert_eq!(bytes.under("first"), 0.0, "{bytes}");

        let cpu = capture.folded("cpu");
        let [ping, login, export, health, unlisted] = stored.map(|name| under(&cpu, name));
        assert_near("api.export", export, unlisted, 0.5, &cpu);
        assert!(ping + login + health < 0.5 * export, "{cpu}");
    }
}

test_on!(main + no_gc64: c_functions_have_their_lua_names);
fn c_functions_have_their_lua_names(host: &Host) {
    let names = [
        "bindings.decode",
        "engine.timer.at",
        "Image.draw",
        "receive",
        "secret",
        "bindings.left",
        "bindings.right",
    ];
    let is_address =
        |stack: &Stack| stack.frames.iter().any(|frame| frame.text.starts_with("bindings.so+"));
    for interval in ["all", "4096"] {
        let launch = with_stripped(script(host, "bound"), "bindings");
        let capture =
            launch.env("LJPROF_MEM_INTERVAL", interval).env("LJPROF_HZ", "4000").run().capture();
        let (bytes, cpu) = (capture.folded("alloc-bytes"), capture.folded("cpu"));
        for (name, size) in names.into_iter().zip(1..) {
            assert_near(name, own(&bytes, name), f64::from(size) * 5e6, 0.02, &bytes);
            assert!(own(&cpu, name) > 0.0, "{name}:\n{cpu}");
        }
        let leaves = bytes.stacks.iter().map(|stack| stack.frames.last().unwrap().name());
        let twins: BTreeSet<_> = leaves.filter(|name| name.starts_with("twin#")).collect();
        assert_eq!(twins.len(), 2, "{bytes}");
        assert!(cpu.sum(is_address) < 0.05 * cpu.total(), "{cpu}");
        let all = capture.folded_with(&["--frames", "all"]);
        assert!(all.sum(|stack| stack.has("bindings.decode") && is_address(stack)) > 0.0, "{all}");

        let path = capture.path.to_str().unwrap();
        for command in [
            &["report"][..],
            &["diff", "--json", path],
            &["export", "--format", "speedscope", "-o", "-"],
        ] {
            let output = capture.ljprof(command).stdout;
            assert!(output.contains("bindings.right [bindings.so]"), "{command:?}: {output}");
        }
    }
}

test_on!([luajit]: a_stripped_host_shows_its_library);
fn a_stripped_host_shows_its_library(host: &Host) {
    let cpu = script(host, "standard").run().capture().folded_with(&["--frames", "lua"]);
    assert!(own(&cpu, "package.searchpath") > 0.5 * cpu.total(), "{cpu}");
}

test_on!([nvim]: neovim_shows_its_api);
fn neovim_shows_its_api(host: &Host) {
    let (folder, prefix) = (tempfile::tempdir().unwrap(), crate::harness::unpacked("conda-nvim"));
    let stripped = folder.path().join("nvim");
    assert!(
        Command::new("strip")
            .arg("-o")
            .args([&stripped, &host.program])
            .status()
            .unwrap()
            .success()
    );
    let launch = hosts::command(stripped)
        .command()
        .args(["--clean", "-l"])
        .arg(repository("tests/hosts/lua/names/standard.lua"));
    let launch = launch
        .env("LD_LIBRARY_PATH", prefix.join("lib"))
        .env("VIMRUNTIME", prefix.join("share/nvim/runtime"));
    let bytes = launch.run().capture().folded_with(&["--metric", "alloc-bytes", "--frames", "lua"]);
    assert!(own(&bytes, "vim.api.nvim_buf_get_lines") > 0.3 * bytes.total(), "{bytes}");
}

test_on!([luajit]: a_memory_row_names_the_user_of_the_api);
fn a_memory_row_names_the_user_of_the_api(host: &Host) {
    let launch =
        script(host, "bound").env("LUA_CPATH", cc::module("bindings")).env("LJPROF", "mem");
    let report = launch.run().capture().ljprof(&["report"]).stdout;
    assert!(
        report.contains("[bindings.so] <- main chunk") && !report.contains("lua_createtable"),
        "{report}"
    );
}

test_on!([nginx]: nginx_shows_its_api);
fn nginx_shows_its_api(host: &Host) {
    let nginx =
        Nginx::start(host, "tests/hosts/lua/names/standard.lua", "master_process off;", |it| it);
    assert!(nginx.get().contains("done"));
    nginx.process.signal(Signal::QUIT);
    let cpu = nginx.process.wait().capture().folded("cpu");
    for name in ["ngx.decode_args", "ngx.req.get_post_args"] {
        assert!(cpu.under(name) > 0.0, "{name}:\n{cpu}");
    }
}

/// The label of each function of namesakes.lua that has run, by its number.
fn labels(capture: &Capture) -> Vec<(u32, String)> {
    let bytes = capture.folded_with(&["--metric", "alloc-bytes", "--frames", "lua"]);
    let large = bytes.stacks.iter().filter(|stack| stack.has("table.new") && stack.weight > 7e4);
    let label = |stack: &Stack| stack.frames[stack.frames.len() - 2].text.clone();
    let mut labels: Vec<_> =
        large.map(|stack| ((stack.weight / 8e4).round() as u32, label(stack))).collect();
    labels.sort();
    labels
}

test_on!(main + no_gc64: namesakes_have_rows_of_their_own);
fn namesakes_have_rows_of_their_own(host: &Host) {
    let run = |arguments: &[&str]| {
        script(host, "namesakes").args(arguments).env("LJPROF_MEM_INTERVAL", "all").run().capture()
    };
    let (whole, again, half) = (run(&[]), run(&[]), run(&["half"]));
    let rows = labels(&whole);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.0)), Vec::from_iter(1..=13), "{rows:?}");
    assert_eq!(rows, labels(&again));
    assert_eq!(rows[9].1, "<anonymous>#2 (stripped.lua:0)");
    assert_eq!(rows[10].1, "<anonymous>#1 (one_line.lua:1)");
    assert!(rows[12].1.ends_with(r#"c = print }..."]:0)"#), "{rows:?}");

    // Each function that both runs have is matched with itself, and so has not changed.
    let flags = ["diff", "--json", "--metric", "alloc-bytes", "--frames", "lua"];
    let diff = half.ljprof(&[&flags[..], &[whole.path.to_str().unwrap()]].concat()).stdout;
    let diff: serde_json::Value = serde_json::from_str(&diff).unwrap();
    let sizes = diff["functions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["kind"] == "lua" && row["file"] != "namesakes.lua");
    let size = |figure: &serde_json::Value| (figure.as_f64().unwrap() / 8e4).round() as u32;
    let sizes: BTreeSet<_> =
        sizes.map(|row| (size(&row["total"]["before"]), size(&row["total"]["after"]))).collect();
    for number in 1..=13 {
        assert!(sizes.contains(&(number, if number % 2 == 0 { number } else { 0 })), "{sizes:?}");
    }
}

test_on!([luajit]: a_trace_in_a_builtin_starts_there);
fn a_trace_in_a_builtin_starts_there(host: &Host) {
    let report = script(host, "builtin_loop").run().capture().ljprof(&["report", "--jit"]).stdout;
    assert!(report.contains("table.remove [builtin] (") && !report.contains("[string"), "{report}");
}

use std::io;

use ljprof_core::event::{Function, Interval, Marker, Role, VmState};

use crate::support::*;

fn one_sample(calls: &[Call]) -> Vec<u8> {
    let mut capture = Capture::new();
    capture.samples(1, VmState::CFunction, calls);
    capture.complete()
}

#[test]
fn each_kind_of_frame_has_its_text() {
    for (call, text) in [
        (lua("handle", 7), "handle (app.lua:7)"),
        (lua("", 7), "<anonymous> (app.lua:7)"),
        (builtin("string.gsub"), "string.gsub [builtin]"),
        (native("memtx_tree_insert", Role::Plain), "memtx_tree_insert [tarantool]"),
        (native("_ZN5memtx6insertEi", Role::Plain), "memtx::insert [tarantool]"),
        (native("", Role::Plain), "tarantool+0x1234"),
        (trace(12), "[trace 12]"),
        (marker(Marker::Collector), "[GC]"),
        (marker(Marker::Compiler), "[JIT compiler]"),
        (marker(Marker::Unknown), "[unknown]"),
    ] {
        assert_eq!(folded("", &one_sample(&[call])), format!("{text} 1000\n"));
    }
}

#[test]
fn lines_are_merged_unless_asked_for() {
    let mut capture = Capture::new();
    for (count, line) in [(1, 8), (2, 9), (4, 0)] {
        capture.samples(count, VmState::LuaFunction, &[(lua("f", 7).0, line, Role::Plain)]);
    }
    let file = capture.complete();
    assert_eq!(folded("", &file), "f (app.lua:7) 7000\n");
    assert_eq!(
        folded("--by line", &file),
        "f (app.lua:8) 1000\nf (app.lua:9) 2000\nf (app.lua:?) 4000\n"
    );
}

#[test]
fn hiding_native_frames_loses_no_weight() {
    let (main, pcall) = (native("main", Role::Plain), native("lua_pcall", Role::Plumbing));
    let (get, find) = (native("get", Role::CFunction), native("find", Role::Plain));
    let mut capture = Capture::new();
    capture.samples(1, VmState::CFunction, &[main.clone(), pcall, lua("f", 1), get, find]);
    capture.samples(2, VmState::Host, &[main]);
    let folded = |options| folded(options, &capture.complete()).replace(" [tarantool]", "");
    assert_eq!(folded(""), "main 2000\nmain;f (app.lua:1);get;find 1000\n");
    assert_eq!(folded("--frames all"), "main 2000\nmain;lua_pcall;f (app.lua:1);get;find 1000\n");
    assert_eq!(folded("--frames lua"), "[host] 2000\nf (app.lua:1);get 1000\n");
}

#[test]
fn names_stay_text_in_every_output() {
    let awkward = || b"a;b\n\x1b[2J\xff\xd1\x8f".as_slice().into();
    let function =
        Function::Lua { name: awkward(), chunk: text("@x;y"), line: 1, marks: Default::default() };
    let mut capture = Capture::new();
    capture.meta.arguments.push(awkward());
    capture.samples(1, VmState::LuaFunction, &[(function, 1, Role::Plain)]);
    let file = capture.complete();

    assert_eq!(folded("", &file), "a\\x3bb\\n\\x1b[2J\\xffя (x\\x3by:1) 1000\n");
    let frame = r"a;b\n\x1b[2J\xffя (x;y:1)";
    assert_eq!(json("", &file)["metrics"]["cpu"]["functions"][0]["frame"], frame);
    let screen = ljprof("report", &file).succeeded();
    assert!(screen.contains(frame) && !screen.contains('\x1b'), "{screen}");
}

#[test]
fn the_metric_must_have_been_recorded() {
    let mut capture = Capture::new();
    capture.meta.cpu_hz = None;
    capture.alloc(48, &[lua("f", 1)]);
    let file = capture.complete();
    assert_eq!(folded("", &file), "f (app.lua:1) 48\n");
    ljprof("export --format folded --metric cpu", &file).failed(1, "CPU time was not recorded");
}

#[test]
fn wrong_usage_names_what_is_accepted() {
    ljprof("export --format folded --metric heat", b"").failed(2, "retained-bytes");
    ljprof("export --format png", b"").failed(2, "folded");
    ljprof("report --by file", b"").failed(2, "function, line");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut capture = Capture::new();
    capture.meta.memory = None;
    // More output than any buffer holds, so that a write fails and not just the last flush.
    (0..5000).for_each(|line| capture.samples(1, VmState::LuaFunction, &[lua("f", line)]));
    let folder = folder_with(&capture.complete());
    for arguments in ["export --format folded", "report", "report --json"] {
        let (_, writer) = io::pipe().unwrap();
        let outcome =
            Outcome::of(command(folder.path(), arguments).arg("app.ljprof").stdout(writer));
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{arguments}");
    }
}

#[test]
fn fractions_of_blocks_add_up_to_the_total() {
    let mut capture = Capture::new();
    capture.meta.memory = Some(Interval::Mean(1000));
    (0..100).for_each(|line| _ = capture.alloc(1250, &[lua("f", line)]));
    // Each stands for 1 / (1 - exp(-1.25)) blocks, which is 1.4.
    let lines = folded("--metric alloc-count", &capture.complete());
    let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(lines.lines().map(weight).sum::<u64>(), 140);
}

//! `--leaks`, `--peak` and `--garbage`.

use std::process::Command;

use ljprof_core::event::{Event, StackId, VmState};
use serde_json::{Value, json};

use crate::support::*;

/// In each of ten rounds `leak` keeps 100 bytes, by turns from a trace, and `scratch` makes
/// 1,000 of garbage. `cache` keeps 5,000 at the start.
fn service() -> Vec<u8> {
    let mut capture = Capture::new();
    capture.alloc(5000, &[lua("cache", 1), lua("new", 9)]);
    for round in 0..10 {
        let calls = [lua("leak", 2), lua("new", 9), trace(1)];
        capture.alloc(100, &calls[..2 + round % 2]);
        let block = capture.alloc(1000, &[lua("scratch\x1b[2J", 3), lua("new", 9)]);
        let free = Event::Free { vm: VM, stack: StackId::EMPTY, block };
        capture.events.extend([Event::Marked { vm: VM }, free, Event::Swept { vm: VM }]);
    }
    capture.complete()
}

/// Each stack's root, and these fields of it.
fn rows(question: &str, fields: &[&str]) -> Value {
    let report = json(&format!("--{question}"), &service());
    let row = |stack: &Value| -> Value {
        assert_eq!(stack["frames"][1]["frame"], "new (app.lua:9)");
        let root = stack["frames"][0]["name"].clone();
        [root].into_iter().chain(fields.iter().map(|&field| stack[field].clone())).collect()
    };
    report[question]["stacks"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_leak_comes_before_a_larger_cache() {
    assert_eq!(
        rows("leaks", &["trend", "bytes", "growth"]),
        json!([["leak", "growing", 1000, 700], ["cache", "level", 5000, 0]])
    );
    let screen = ljprof("report --leaks", &service()).succeeded();
    let expected = "
Keeps growing: 1000 B
  retained  share  growth  stack
    1000 B  16.7%  +700 B  new (app.lua:9)
                             <- leak (app.lua:2)

Level: 4.88 KiB
";
    assert!(screen.contains(expected), "{screen}");
    assert!(ljprof("report", &service()).succeeded().contains("Keeps growing: 1000 B; --leaks"));
}

#[test]
fn the_peak_holds_garbage_too() {
    let expected = json!([["cache", 5000], ["leak", 1000], [r"scratch\x1b[2J", 1000]]);
    assert_eq!(rows("peak", &["bytes"]), expected);
    let screen = ljprof("report --peak --top 1", &service()).succeeded();
    assert!(screen.contains("and 1.95 KiB in 2 more stacks"), "{screen}");
}

#[test]
fn garbage_leaves_out_what_was_kept() {
    assert_eq!(rows("garbage", &["bytes", "blocks"]), json!([[r"scratch\x1b[2J", 10_000, 10]]));
}

#[test]
fn garbage_from_before_a_range_is_not_called_a_part_of_its_allocations() {
    let mut capture = Capture::new();
    let block = capture.alloc(1000, &[lua("f", 1)]);
    let free = Event::Free { vm: VM, stack: StackId::EMPTY, block };
    capture.events.extend([Event::Clock { nanos: 2_000_000_000 }, free]);
    let screen = ljprof("report --garbage --from 1s", &capture.complete()).succeeded();
    assert!(screen.contains("garbage: 1000 B in 1 blocks; 0 B allocated"), "{screen}");
}

#[test]
fn one_question_is_asked_at_a_time() {
    for flags in ["--leaks --peak", "--garbage --metric cpu", "--leaks --jit"] {
        ljprof(&format!("report {flags}"), &service()).failed(2, "cannot be used with");
    }
}

#[test]
fn only_ljprofs_own_colours_reach_a_terminal_and_only_if_it_wants_them() {
    let folder = folder_with(&service());
    let screen = |variables: &[&str]| {
        let mut command = command(folder.path(), "report app.ljprof --garbage");
        Outcome::of(command.env_clear().envs(variables.iter().map(|name| (name, "1")))).succeeded()
    };
    let coloured = screen(&["CLICOLOR_FORCE"]);
    assert!(coloured.contains("\x1b[1m") && !coloured.contains("\x1b[2J"), "{coloured}");
    assert!(!screen(&[]).contains('\x1b'));
    assert_eq!(screen(&["CLICOLOR_FORCE", "NO_COLOR"]), screen(&[]));
}

#[test]
fn a_long_recording_is_read_in_the_memory_of_a_short_one() {
    const ROUNDS: usize = 200_000;
    let mut capture = Capture::new();
    capture.stack(&[lua("f", 1)]);
    let definitions = std::mem::take(&mut capture.events);
    for _ in 0..1000 {
        // It survives a collection, so that every part of the profile hears of it.
        let block = capture.alloc(100, &[lua("f", 1)]);
        capture.samples(1, VmState::Trace, &[lua("f", 1)]);
        let free = Event::Free { vm: VM, stack: StackId::EMPTY, block };
        capture.events.extend([Event::Marked { vm: VM }, Event::Swept { vm: VM }, free]);
    }
    let start = capture.encode(&[&definitions]);
    let chunk = capture.encode(&[&definitions, &capture.events]).split_off(start.len());
    let folder = folder_with(&[start, chunk.repeat(ROUNDS / 1000)].concat());

    // Four MiB of data is four bytes an event.
    let script = "ulimit -d 4096 && exec \"$0\" report --json app.ljprof";
    let mut command = Command::new("sh");
    command.current_dir(folder.path()).args(["-c", script, env!("CARGO_BIN_EXE_ljprof")]);
    let report: Value = serde_json::from_str(&Outcome::of(&mut command).succeeded()).unwrap();
    assert_eq!(report["memory"]["collections"], ROUNDS);
    assert_eq!(report["metrics"]["peak-bytes"]["total"], 100);
}

#[test]
fn with_no_collection_leaks_are_what_was_not_freed() {
    let mut capture = Capture::new();
    capture.alloc(5000, &[lua("keep", 1)]);
    let block = capture.alloc(9000, &[lua("drop", 2)]);
    capture.events.push(Event::Free { vm: VM, stack: StackId::EMPTY, block });
    let leaks = &json("--leaks", &capture.complete())["leaks"];
    assert_eq!((&leaks["bytes"], &leaks["not_freed"]["bytes"]), (&json!(0), &json!(5000)));
    assert_eq!(leaks["not_freed"]["stacks"][0]["frames"][0]["name"], "keep");
    let screen = ljprof("report --leaks", &capture.complete()).succeeded();
    let (_, listed) = screen.split_once("Allocated and not freed: 4.88 KiB").expect(&screen);
    assert!(
        listed.contains("garbage") && listed.contains("keep") && !listed.contains("drop ("),
        "{listed}"
    );
    assert_eq!(json("--leaks", &service())["leaks"].get("not_freed"), None);
}

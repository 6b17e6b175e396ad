//! A file written by format version 1, with every kind of event. It is never written again: a
//! change that fails these tests would break the captures and scripts that users have.

use ljprof_core::event::*;

use crate::support::*;

const FILE: &[u8] = include_bytes!("../../../tests/samples/v1.ljprof");
const REPORT: &str = include_str!("../../../tests/samples/v1.json");
const SCREEN: &str = include_str!("../../../tests/samples/v1.txt");

fn contents() -> Capture {
    let mut capture = Capture::new();
    let vm = VM;
    capture.events.extend([
        Event::VmStarted { vm, version: text("LuaJIT 2.1.0-beta3"), late: false },
        Event::Thread { id: 4242, name: text("tarantool"), timer: Timer::Perf },
        Event::Thread { id: 4243, name: text("worker"), timer: Timer::Posix },
    ]);

    let root =
        [native("main", Role::Plain), native("lua_pcall", Role::Plumbing), lua("handle", 30)];
    let under = |calls: &[Call]| [&root, calls].concat();

    let compiled = (lua("checksum", 3).0, 5, Role::Compiled);
    capture.samples(50, VmState::Trace, &under(&[compiled, trace(12)]));
    capture.samples(20, VmState::FastFunction, &under(&[lua("encode", 9), builtin("string.sub")]));
    capture.samples(12, VmState::CFunction, &under(&[native("lbox_insert", Role::CFunction)]));
    capture.samples(8, VmState::LuaFunction, &under(&[]));
    capture.samples(4, VmState::Collector, &under(&[marker(Marker::Collector)]));
    for state in [VmState::Recording, VmState::Optimizing, VmState::Assembling] {
        capture.samples(1, state, &under(&[marker(Marker::Compiler)]));
    }
    capture.samples(1, VmState::TraceExit, &[marker(Marker::Truncated), marker(Marker::TraceExit)]);
    capture.samples(1, VmState::Interpreter, &[marker(Marker::Unknown)]);
    let stack = capture.stack(&[marker(Marker::Host), marker(Marker::Profiler)]);
    let state = VmState::Host;
    capture.events.push(Event::Sample { thread: 4243, vm: None, state, stack, nanos: 1_000_000 });

    let remember = under(&[lua("remember", 16), lua("new_record", 12)]);
    let old = capture.alloc(1024, &remember);
    let garbage = capture.alloc(8192, &under(&[lua("forget", 22), lua("new_record", 12)]));
    let (stack, start) = (capture.stack(&remember), capture.stack(&root));
    let growth = capture.stack(&[&remember[..], &[marker(Marker::StackGrowth)]].concat());
    capture.events.extend([
        Event::Carried { vm, stack, block: Block { address: 64, size: 512 }, retained: true },
        Event::Realloc { vm, stack, old, new: Block { address: 4096, size: 2048 } },
        Event::Clock { nanos: 60_000_000 },
        Event::Marked { vm },
        Event::Free { vm, stack: start, block: garbage },
        Event::Swept { vm },
        Event::Heap { vm, bytes: 50_000 },
        Event::OutOfMemory { vm, stack: growth, size: 1 << 31 },
        Event::TraceAborted { vm, start, stack, reason: text("NYI: bytecode 51"), count: 3 },
    ]);
    capture.alloc(256, &under(&[lua("encode", 9), builtin("string.rep")]));
    capture.events.extend([
        Event::Renumber,
        Event::Dropped { samples: 2, memory_events: 1 },
        Event::VmClosed { vm },
        Event::Clock { nanos: 120_000_000 },
        Event::Usage { process_nanos: 110_000_000, profiler_nanos: 3_000_000 },
        Event::Complete,
    ]);
    capture
}

#[test]
fn it_opens_whole() {
    let ((meta, events), expected) = (read_whole(FILE), contents());
    assert_eq!(meta, expected.meta);
    assert_eq!(events, expected.events);
}

#[test]
fn its_json_keeps_every_field() {
    let report = json("--top 2", FILE);
    let saved = serde_json::from_str(REPORT).unwrap();
    assert!(keeps(&report, &saved), "{report:#}");
    assert!(keeps(&saved, &report), "the docs call v1.json whole, so add the new fields to it");
}

#[test]
fn its_overview_is_as_saved() {
    assert_eq!(ljprof("report", FILE).succeeded(), SCREEN);
}

#[test]
fn each_metric_exports_its_total() {
    for (metric, total) in [
        ("cpu", 100_000),
        ("alloc-bytes", 1024 + 8192 + 2048 + 256),
        ("alloc-count", 4),
        ("live-bytes", 512 + 2048 + 256),
        ("live-count", 3),
        ("peak-bytes", 8192 + 512 + 2048),
        ("retained-bytes", 512 + 2048),
    ] {
        let lines = folded(&format!("--metric {metric}"), FILE);
        let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        assert_eq!(lines.lines().map(weight).sum::<u64>(), total, "{metric}");
    }
}

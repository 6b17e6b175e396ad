//! A file written by format version 2, with the heaps outside Lua's. It is never written again: a
//! change that fails these tests would break the captures and scripts that users have.

use ljprof_core::event::*;
use serde_json::json;

use crate::support::*;

pub const FILE: &[u8] = include_bytes!("../../../tests/samples/v2-native.ljprof");
const MIB: u64 = 1 << 20;

/// In each of ten steps `thumbnail` leaks 10 MiB, `scratch` frees its 3, and `store` keeps 1.
fn contents() -> Capture {
    let mut capture = Capture::new();
    capture.meta.native = Some(Interval::All);
    capture.events.extend([
        Event::VmStarted { vm: VM, version: text("LuaJIT 2.1.0-beta3"), late: false },
        Event::HeapWatched(HeapKind::Malloc),
        Event::HeapWatched(HeapKind::Tuples),
        Event::Resident { bytes: 20 * MIB },
    ]);
    capture.alloc(4096, &[lua("render", 1)]);
    capture.samples(1, VmState::LuaFunction, &[lua("render", 1)]);
    let mut id = 0;
    let mut block = |capture: &mut Capture, heap, name, size, is_carried| {
        id += 1;
        let stack = capture.stack(&[lua(name, 8)]);
        capture.events.push(Event::NativeBlock { heap, id, size, stack, doublings: 0, is_carried });
        Event::NativeFree { heap, id }
    };
    block(&mut capture, HeapKind::Malloc, "load", 2 * MIB, true);
    for step in 1..=10 {
        capture.events.push(Event::Clock { nanos: step * 100_000_000 });
        block(&mut capture, HeapKind::Malloc, "thumbnail", 10 * MIB, false);
        let free = block(&mut capture, HeapKind::Malloc, "scratch", 3 * MIB, false);
        capture.events.push(free);
        block(&mut capture, HeapKind::Tuples, "store", MIB, false);
        capture.events.extend([
            Event::Resident { bytes: (20 + 11 * step) * MIB },
            Event::Heap { vm: VM, bytes: 50_000 },
        ]);
    }
    capture.events.push(Event::Complete);
    capture
}

#[test]
fn it_opens_whole() {
    let ((meta, events), expected) = (read_whole(FILE), contents());
    assert_eq!((meta, events), (expected.meta, expected.events));
}

#[test]
fn each_heap_has_every_memory_metric() {
    let overview = json("", FILE);
    for (heap, metric, total) in [
        ("malloc", "alloc-bytes", 130 * MIB),
        ("malloc", "alloc-count", 20),
        ("malloc", "live-bytes", 102 * MIB),
        ("malloc", "live-count", 11),
        ("malloc", "retained-bytes", 102 * MIB),
        ("malloc", "peak-bytes", 105 * MIB),
        ("tuples", "alloc-bytes", 10 * MIB),
        ("tuples", "live-bytes", 10 * MIB),
    ] {
        let lines = folded(&format!("--heap {heap} --metric {metric}"), FILE);
        let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        assert_eq!(lines.lines().map(weight).sum::<u64>(), total, "{heap} {metric}");
        assert_eq!(overview["other_heaps"][heap]["metrics"][metric]["total"], total);
    }
    assert_eq!(overview["metrics"]["alloc-bytes"]["total"], 4096);
}

#[test]
fn leaks_and_garbage_are_told_apart() {
    let leaks = &json("--heap malloc --leaks", FILE)["leaks"];
    assert_eq!(leaks["growing_bytes"], 100 * MIB);
    assert_eq!(leaks["stacks"][0]["frames"][0]["name"], "thumbnail");
    let garbage = &json("--heap malloc --garbage", FILE)["garbage"];
    assert_eq!(garbage["bytes"], 30 * MIB);
    assert_eq!(garbage["stacks"][0]["frames"][0]["name"], "scratch");
}

#[test]
fn a_time_range_has_its_own_sizes() {
    let report = json("--heap malloc --from 550ms --to 850ms", FILE);
    assert_eq!(report["metrics"]["alloc-bytes"]["total"], 39 * MIB);
    assert_eq!(report["metrics"]["live-bytes"]["total"], 82 * MIB);
    let resident = &report["resident"];
    assert_eq!([&resident["first_bytes"], &resident["last_bytes"]], [75 * MIB, 108 * MIB]);
}

#[test]
fn growth_outside_lua_says_what_to_do_next() {
    assert!(ljprof("report", FILE).succeeded().contains("`--heap malloc --leaks`"));
    let mut plain = contents();
    plain.meta.native = None;
    plain.events.retain(|it| {
        !matches!(it, Event::HeapWatched(_) | Event::NativeBlock { .. } | Event::NativeFree { .. })
    });
    let file = plain.complete();
    assert!(ljprof("report", &file).succeeded().contains("LJPROF=native"));
    assert_eq!(json("", &file)["resident"]["outgrows_lua"], json!(true));
    ljprof("report --heap malloc", &file).failed(1, "use LJPROF=native");
}

#[test]
fn exports_and_diff_take_the_heap() {
    for format in ["svg", "firefox"] {
        let text = ljprof(&format!("export --format {format} --heap tuples"), FILE).succeeded();
        assert!(text.contains("store") && !text.contains("thumbnail"), "{format}");
    }
    let speedscope = ljprof("export --format speedscope --heap tuples --metric live-bytes", FILE);
    assert!(speedscope.succeeded().contains(&format!("\"endValue\":{}", 10 * MIB)));
    let mut before = contents();
    before.meta.pid = 1;
    before.events.retain(|it| !matches!(it, Event::NativeBlock { size, .. } if *size == 10 * MIB));
    let folder = folder_with(FILE);
    std::fs::write(folder.path().join("before.ljprof"), before.complete()).unwrap();
    let arguments = "diff before.ljprof app.ljprof --heap malloc --metric live-bytes";
    let table = Outcome::of(&mut command(folder.path(), arguments)).succeeded();
    assert!(table.contains("+100 MiB") && table.contains("thumbnail"), "{table}");
}

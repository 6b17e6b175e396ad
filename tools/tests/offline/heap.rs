//! A heap snapshot of format version 2. It is never written again: a change that fails these tests
//! would break the files and scripts that users have.

use ljprof_core::event::*;
use ljprof_core::format::objects::Writer;
use ljprof_core::objects::{self, Kind, Label, Link, Listener, Object, ThreadState};
use serde_json::{Value, json};

use crate::support::*;

pub const FILE: &[u8] = include_bytes!("../../../tests/samples/v2.ljheap");

const NAMES: [&[u8]; 7] =
    [objects::GLOBALS, b"cache", b"notify", b"app.lua:9", b"log;\x1b<b>", b"seen", b"job"];

/// A kind, its bytes, its detail, its count, and its references.
type Item<'a> = (Kind, u32, u32, u32, &'a [(Link, u32, u32)]);

fn contents(entry_bytes: u32) -> Capture {
    use {
        Kind::*,
        Link::{Code, Entry, Field, Local, Place, Value, Weak},
    };
    let globals = [(Field, 2, 1), (Field, 3, 4), (Field, 6, 8), (Field, 7, 10)];
    let items: [Item; 13] = [
        (Table, 100, 0, 4, &globals),
        (Table, 200, 0, 2, &[(Entry, 0, 2), (Entry, 0, 3)]),
        (String, entry_bytes, 0, 0, &[]),
        (Cdata, entry_bytes, 0, 0, &[]),
        (Function, 40, 4, 0, &[(Code, 0, 5), (Link::Upvalue, 5, 6)]),
        (Prototype, 60, 4, 0, &[]),
        (Kind::Upvalue, 48, 0, 0, &[(Value, 0, 7)]),
        (Userdata, 3000, 0, 0, &[]),
        (Table, 64, 0, 1, &[(Weak, 0, 9)]),
        (Trace, 500, 0, 0, &[]),
        (Thread, 400, 4, ThreadState::Yielded as u32, &[(Place, 0, 5), (Local, 7, 11)]),
        (String, 2000, 0, 0, &[]),
        (Root, 88, 0, 0, &[(Link::Root, 1, 0)]),
    ];
    let mut capture = Capture::new();
    (capture.meta.cpu_hz, capture.meta.memory) = (None, None);
    capture.meta.snapshot = Some(Snapshot {
        method: Freezing::Cloned,
        pause_nanos: 2_000_000,
        attempts: 1,
        has_strings: false,
    });
    let stack = capture.stack(&[lua("handle", 30), lua("parse", 12)]);
    capture.events.push(Event::VmStarted { vm: VM, version: text("LuaJIT 2.1"), late: false });
    let mut parts = Vec::new();
    let mut writer = Writer::new(|bytes| parts.push(SnapshotPart::Objects(bytes)));
    NAMES.iter().for_each(|name| writer.name(name));
    for (kind, bytes, detail, count, references) in items {
        writer.object(Object { kind, bytes, detail, count });
        references
            .iter()
            .for_each(|&(link, name, to)| writer.reference(Label::new(link, name), to));
    }
    writer.finish();
    parts.push(SnapshotPart::Origin { object: 2, stack, bytes: 9000 });
    parts.push(SnapshotPart::End { vm: VM, counted: items.iter().map(|it| u64::from(it.1)).sum() });
    capture.events.extend(parts.into_iter().map(|part| Event::Snapshot(Box::new(part))));
    capture
}

#[test]
fn it_opens_whole() {
    let ((meta, events), mut expected) = (read_whole(FILE), contents(5000));
    expected.events.push(Event::Complete);
    assert_eq!((meta, events), (expected.meta, expected.events));
    let expected = json!({
        "snapshots": [{ "method": "cloned", "pause_us": 2000, "attempts": 1, "strings": false }],
        "counted_bytes": 16_500, "listed_bytes": 16_500,
        "held_bytes": 16_000, "held_objects": 11, "garbage_bytes": 500, "garbage_objects": 1,
        "holders": [{
            "path": "_G.cache", "steps": ["_G", "cache"], "bytes": 10_200, "objects": 3, "entries": 2,
            "origins": [{ "bytes": 9000, "frames": [{ "name": "handle" }, { "line": 13 }] }],
        }],
    });
    let report = json("--top 1", FILE);
    assert!(keeps(&report["heap"], &expected), "{:#}", report["heap"]);
    assert!(warning_codes(&report).is_empty());
}

#[test]
fn a_folded_line_is_a_path_of_references() {
    let all = folded("", FILE);
    for line in [
        "_G;cache;[*] 10000",
        "_G;notify;upvalue log\\x3b\\x1b<b> 3048",
        "_G;job;coroutines suspended at notify (app.lua:9);local job 2000",
        "_G;seen 64",
    ] {
        assert!(all.lines().any(|it| it == line), "{line} in\n{all}");
    }
    assert_eq!(folded("--focus ^cdata --metric held-count", FILE), "_G;cache;[*] 1\n");
    assert!(!ljprof("report", FILE).succeeded().contains('\x1b'));
}

#[test]
fn a_diff_names_the_path_that_grew() {
    let folder = folder_with(FILE);
    std::fs::write(folder.path().join("grown"), contents(8000).complete()).unwrap();
    std::fs::write(folder.path().join("recording"), Capture::new().complete()).unwrap();
    let diff =
        |flags| Outcome::of(&mut command(folder.path(), &format!("diff app.ljprof {flags}")));
    let grown = diff("grown --fail-above 10%");
    assert!(grown.code == Some(3) && grown.stdout.contains("_G.cache[*]"), "{grown:?}");
    diff("grown --fail-above 50%").succeeded();
    diff("recording").failed(1, "one is a heap snapshot");
}

#[test]
fn the_heapsnapshot_has_every_object_and_reference() {
    let file: Value =
        serde_json::from_str(&ljprof("export --format heapsnapshot", FILE).succeeded()).unwrap();
    let numbers = |name| serde_json::from_value::<Vec<u64>>(file[name].clone()).unwrap();
    let (nodes, edges) = (numbers("nodes"), numbers("edges"));
    let sum = |field: usize| nodes.iter().skip(field).step_by(7).sum::<u64>();
    assert_eq!([nodes.len() / 7, edges.len() / 3], [14, 14]);
    assert_eq!([sum(3), sum(4)], [16_500, 14]);
    assert!(edges.chunks(3).all(|edge| edge[2] % 7 == 0 && edge[2] < nodes.len() as u64));
    ljprof("export --format heapsnapshot", &Capture::new().complete()).failed(1, "snapshot");
}

#[test]
fn a_cut_or_damaged_one_is_refused() {
    let capture = contents(5000);
    let (start, end) = capture.events.split_at(capture.events.len() - 1);
    ljprof("report", &capture.encode(&[start])).failed(1, "cut");
    ljprof("report", &FILE[..FILE.len() - 5]).failed(1, "cut");
    ljprof("report", &capture.encode(&[end, &[Event::Complete]])).failed(1, "no object");
    let mut changed = FILE.to_vec();
    *changed.last_mut().unwrap() ^= 1;
    ljprof("report", &changed).failed(1, "damaged");
}

#[test]
fn any_objects_give_a_report_or_an_error() {
    let (mut random, mut reports) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..150 {
        let mut capture = contents(5000);
        for event in &mut capture.events {
            if let Event::Snapshot(part) = event
                && let SnapshotPart::Objects(bytes) = &mut **part
            {
                let at = random.usize(..bytes.len());
                bytes[at] ^= 1 << random.u8(..8);
            }
        }
        let outcome = ljprof("report", &capture.complete());
        assert!(matches!(outcome.code, Some(0 | 1)), "{outcome:?}");
        reports += usize::from(outcome.code == Some(0));
    }
    assert!((1..150).contains(&reports));
}

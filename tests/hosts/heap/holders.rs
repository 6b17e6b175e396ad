//! What a snapshot says of who holds what, and what it keeps back.

use std::os::unix::fs::PermissionsExt;

use super::{MIB, go_on, held, json, paused, script, take, take_of};
use crate::harness::{Host, assert_near, product};

test_on!(main + no_gc64: each_kind_of_reference_holds_but_a_weak_one);
fn each_kind_of_reference_holds_but_a_weak_one(host: &Host) {
    let process = script(host, "everything").spawn();
    paused(&process, 1);
    let file = take_of(&process);
    let heap = json(&file, &["--top", "1000"]);
    for (path, size) in [
        ("package.loaded.app.reveal > upvalue secret", 9.0),
        ("package.loaded.app.typed > [metatable].extra", 8.0),
        ("package.loaded.app.sandboxed > [environment].extra", 7.0),
        ("package.loaded.app.by_key > [keys]", 6.0),
        ("registry.kept", 5.0),
        ("package.loaded.app.coroutines", 4.0),
        ("package.loaded.app.strong", 3.0),
        ("[shared] > left.part and right.piece", 2.0),
    ] {
        let is_large = |it: &&serde_json::Value| it["bytes"].as_f64() > Some(MIB);
        let large: Vec<_> = heap["holders"].as_array().unwrap().iter().filter(is_large).collect();
        assert_near(path, held(&serde_json::json!({ "holders": large }), path) / MIB, size, 0.01);
    }
    let weak = json(&file, &["--focus", "weak_"]);
    assert!((1..2000).contains(&weak["held_bytes"].as_u64().unwrap()), "{weak:#}");
}

test_on!([tarantool] + extra_tarantool: three_holders_come_first_with_what_releasing_each_frees);
fn three_holders_come_first_with_what_releasing_each_frees(host: &Host) {
    let process = script(host, "three_holders").spawn();
    let mut size = paused(&process, 1);
    let whole = take_of(&process);
    let mut first = json(&whole, &["--top", "3"]);
    println!("{}", product::ljprof(&["report"]).arg(&whole).run().stdout);
    let fibers = "fibers parked at notify (three_holders.lua:29)";
    for (pause, path) in (2..).zip(["local sessions", "local listeners", fibers]) {
        go_on(&process);
        let freed = std::mem::replace(&mut size, paused(&process, pause)) - size;
        assert_near(path, held(&first, path), freed, 0.05 * freed);
    }
    let sessions = first["holders"][0].take();
    assert_eq!(sessions["entries"], 20_000);
    assert!(sessions["origins"][0]["frames"].to_string().contains("three_holders.lua:14"));

    let diff = |files| product::ljprof(&["diff", "--fail-above", "10%"]).args(files).outcome();
    let emptied = take_of(&process);
    let (grown, shrunk) = (diff([&emptied, &whole]), diff([&whole, &emptied]));
    assert!(!grown.status.success() && grown.stdout.contains("local sessions"), "{grown}");
    assert!(shrunk.status.success(), "{shrunk}");
}

test_on!([luajit]: a_chain_of_a_million_links_is_one_holder);
fn a_chain_of_a_million_links_is_one_holder(host: &Host) {
    let process = script(host, "chain").spawn();
    let size = paused(&process, 1);
    let heap = json(&take_of(&process), &[]);
    assert!(heap["holders"][0]["path"].as_str().unwrap().starts_with("package.loaded.app.list"));
    assert_near("the list", heap["holders"][0]["bytes"].as_f64().unwrap(), size, 0.01 * size);
}

test_on!([tarantool, luajit, no_gc64]: a_snapshot_holds_no_data_unless_asked);
fn a_snapshot_holds_no_data_unless_asked(host: &Host) {
    let process = script(host, "private").env("LJPROF_MEM_INTERVAL", "all").spawn();
    paused(&process, 1);
    for (flags, is_kept) in [(&[][..], false), (&["--strings"], true)] {
        let file = take(&process, &[&[&*process.pid().to_string()], flags].concat());
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let mut reader =
            ljprof_core::format::CaptureReader::new(std::fs::File::open(&file).unwrap()).unwrap();
        let (mut events, mut everything) = (Vec::new(), String::new());
        while {
            ljprof_core::source::Source::read(&mut reader, &mut events).unwrap();
            !events.is_empty()
        } {
            everything += &format!("{:?}", std::mem::take(&mut events));
        }
        let as_numbers = format!("{:?}", b"secret");
        assert_eq!(everything.contains(as_numbers.trim_matches(['[', ']'])), is_kept);
        let exported =
            product::ljprof(&["export", "--format", "heapsnapshot", "-o", "-"]).arg(file).run();
        assert_eq!(exported.stdout.contains("secret"), is_kept);
        assert!(exported.stdout.contains("by_token"));
    }
}

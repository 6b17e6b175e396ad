//! A file written by format version 2, with every kind of event that it adds. It is never written
//! again: a change that fails these tests would break the captures and scripts that users have.

use ljprof_core::event::*;
use ljprof_core::labels::Label;
use ljprof_core::latency::*;
use serde_json::{Value, json};

use crate::support::*;

pub const FILE: &[u8] = include_bytes!("../../../tests/samples/v2.ljprof");
const MS: u64 = 1_000_000;
const THREAD: u32 = 4242;

fn labels(pairs: &[(&str, &str)]) -> Call {
    let labels = pairs.iter().map(|(key, value)| Label { key: text(key), value: text(value) });
    (Function::Labels(labels.collect()), 0, Role::Plain)
}

fn contents() -> Capture {
    let (mut capture, vm, thread) = (Capture::new(), VM, THREAD);
    (capture.meta.waits, capture.meta.pauses) = (true, true);
    capture.events.extend([
        Event::VmStarted { vm, version: text("LuaJIT 2.1.0-beta3"), late: false },
        Event::Thread { id: thread, name: text("tarantool"), timer: Timer::Perf },
        Event::LoopWatched,
        Event::Gap(text("names of fibers are not recorded")),
    ]);
    let buy = labels(&[("fiber", "pool"), ("procedure", "buy")]);
    let list = labels(&[("fiber", "pool"), ("procedure", "list;\x1b<b>")]);
    let janitor = labels(&[("fiber", "janitor")]);
    let call = |name| native(name, Role::CFunction);
    capture.events.push(Event::Clock { nanos: 100 * MS });
    capture.samples(30, VmState::LuaFunction, &[lua("page", 3), buy.clone()]);
    capture.samples(10, VmState::LuaFunction, &[lua("page", 3), list.clone()]);
    let garbage = capture.alloc(4096, &[lua("page", 3), list.clone()]);
    capture.events.push(Event::Free { vm, stack: StackId::EMPTY, block: garbage });
    capture.events.push(Event::Clock { nanos: 500 * MS });
    capture.samples(
        60,
        VmState::Collector,
        &[lua("cron", 20), marker(Marker::Collector), janitor.clone()],
    );

    let mut wait = |end: u64, calls: &[Call], kind, length: u64, weight, is_open| {
        let stack = capture.stack(calls);
        let wait = Wait { kind, nanos: length * MS, earlier_nanos: 0, weight, is_open };
        capture
            .events
            .extend([Event::Clock { nanos: end * MS }, Event::Wait { thread, vm, stack, wait }]);
    };
    for (end, length, labels) in [(200, 100, &buy), (300, 150, &buy), (400, 50, &list)] {
        wait(
            end,
            &[lua("checkout", 10), call("channel_put"), labels.clone()],
            WaitKind::Suspended,
            length,
            1,
            false,
        );
    }
    wait(
        400,
        &[lua("flush", 14), call("wal_write"), janitor.clone()],
        WaitKind::Suspended,
        2,
        10,
        false,
    );
    wait(
        800,
        &[lua("resolve", 17), call("poll"), janitor.clone()],
        WaitKind::Blocked,
        200,
        1,
        false,
    );
    wait(
        900,
        &[lua("tick", 25), call("lbox_fiber_sleep"), janitor.clone()],
        WaitKind::Suspended,
        40,
        1,
        false,
    );
    wait(1000, &[lua("consumer", 30), call("channel_get")], WaitKind::Suspended, 1000, 1, true);

    let cron = capture.stack(&[lua("cron", 20), builtin("collectgarbage"), janitor.clone()]);
    let resolve = capture.stack(&[lua("resolve", 17), call("poll"), janitor.clone()]);
    let (page, unseen) = (capture.stack(&[lua("page", 3), buy]), capture.stack(&[janitor]));
    for (end, stack, kind, length, cpu) in [
        (100, page, StallKind::Cpu, 30, 30),
        (500, cron, StallKind::Gc, 60, 60),
        (800, resolve, StallKind::Blocked, 200, 0),
        (1000, unseen, StallKind::Unseen, 70, 0),
    ] {
        let stall = Stall { kind, nanos: length * MS, cpu_nanos: cpu * MS, is_open: end == 1000 };
        capture.events.extend([
            Event::Clock { nanos: end * MS },
            Event::Stall { thread, vm: Some(vm), stack, stall },
        ]);
    }
    for (stack, cause, length) in
        [(cron, PauseCause::Requested, 60), (page, PauseCause::Automatic, 3)]
    {
        capture.events.push(Event::Pause {
            vm,
            stack,
            pause: Pause { cause, nanos: length * MS, weight: 1 },
        });
    }
    capture.events.extend([Event::Marked { vm }, Event::Swept { vm }, Event::Complete]);
    capture
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn it_opens_whole() {
    let ((meta, events), expected) = (read_whole(FILE), contents());
    assert_eq!((meta, events), (expected.meta, expected.events));
    assert_eq!(warning_codes(&json("", FILE)), ["not-recorded"]);
}

#[test]
fn waits_are_sorted_by_whom_they_hold_up() {
    let waits = &json("--waits", FILE)["waits"];
    assert_eq!(column(waits, "class"), json!(["request", "other", "other", "idle", "idle"]));
    assert_eq!(column(waits, "total_us"), json!([300_000, 200_000, 20_000, 1_000_000, 40_000]));
    assert_eq!(column(waits, "exact"), json!([true, false, false, true, true]));
    assert_eq!(column(waits, "count"), json!([3, 1, 10, 1, 1]));
    assert_eq!(column(waits, "open"), json!([0, 0, 0, 1, 0]));
    let first = json!({
        "median_us": 100_000, "p99_us": 150_000, "longest_us": 150_000, "kind": "suspended",
        "requests": [{ "labels": { "procedure": "buy" }, "total_us": 250_000 }, { "total_us": 50_000 }],
        "frames": [{ "frame": "checkout (app.lua:11)" }, { "name": "channel_put" }],
    });
    assert!(keeps(&waits[0], &first), "{waits:#}");
    let within = &json("--waits --from 250ms --to 360ms --focus checkout", FILE)["waits"];
    assert_eq!(column(within, "total_us"), json!([60_000]));
}

#[test]
fn stalls_have_a_threshold_wherever_the_flag_stands() {
    let kinds = |flags| column(&json(flags, FILE)["stalls"], "kind");
    assert_eq!(kinds("--stalls"), json!(["gc", "blocked", "unseen"]));
    assert_eq!(kinds("--stalls 100ms"), json!(["blocked"]));
    assert_eq!(kinds("--stalls=0.02 --top 3 --label procedure=buy"), json!(["cpu"]));
    let stall = json!({
        "start_us": 600_000, "start_unix_us": 1_700_000_000_600_000_u64, "duration_us": 200_000,
        "labels": { "fiber": "janitor" }, "frames": [{ "name": "resolve" }, { "name": "poll" }],
    });
    assert!(keeps(&json("--stalls", FILE)["stalls"][1], &stall));
    let mut in_tokyo = command(".".as_ref(), "report ../tests/samples/v2.ljprof --stalls");
    let screen = Outcome::of(in_tokyo.env("TZ", "JST-9")).succeeded();
    assert!(
        screen.contains("2023-11-15 JST")
            && screen.contains("07:13:20.600")
            && screen.contains("over 70.0 ms"),
        "{screen}"
    );
    Outcome::of(&mut command(".".as_ref(), "report --stalls 5ms")).failed(2, "name a capture");
}

#[test]
fn the_collector_says_which_figures_are_exact() {
    let expected = json!({
        "cycles": 1, "cpu_us": 60_000, "garbage": { "bytes": 4096 },
        "requested": { "count": 1, "total_us": 60_000, "exact": true },
        "automatic": { "count": 1, "longest_us": 3000, "exact": false },
    });
    assert!(keeps(&json("--gc", FILE)["gc"], &expected));
    let old = json("--gc", include_bytes!("../../../tests/samples/v1.ljprof"));
    assert!(keeps(&old["gc"], &json!({ "cycles": 1, "requested": null, "automatic": null })));
}

#[test]
fn labels_filter_and_split_and_stay_text() {
    let odd = r"procedure=list\x3b\x1b<b>;page (app.lua:3) 10000";
    let all = format!(
        "procedure=[none];cron (app.lua:20);[GC] 60000\nprocedure=buy;page (app.lua:3) 30000\n{odd}\n"
    );
    assert_eq!(folded("--group-by procedure", FILE), all);
    assert_eq!(
        folded("--label fiber=pool --label procedure=^b --label procedure=^x", FILE),
        "page (app.lua:3) 30000\n"
    );
    assert_eq!(
        folded("--metric wall --label procedure=buy", FILE),
        "checkout (app.lua:10);channel_put [tarantool] 250000\npage (app.lua:3) 30000\n"
    );
    assert!(
        folded("--metric wait", FILE)
            .contains("[idle];consumer (app.lua:30);channel_get [tarantool] 1000000\n")
    );
    let report = json("--group-by fiber", FILE);
    assert_eq!(column(&report["groups"], "cpu_us"), json!([60_000, 40_000]));
    assert_eq!(column(&report["requests"], "wait_us"), json!([250_000, 50_000]));
    for flags in ["", "--waits", "--stalls 10ms", "--gc", "--group-by procedure --metric wall"] {
        assert!(!ljprof(&format!("report {flags}"), FILE).succeeded().contains('\x1b'));
    }
    ljprof("report --group-by uri", FILE)
        .failed(1, "nothing has the label `uri`; there are fiber, procedure");
    ljprof("report --label uri", FILE).failed(2, "expected KEY=REGEX");
}

#[test]
fn a_diff_compares_groups() {
    let mut after = contents();
    after.events.pop();
    after.samples(200, VmState::LuaFunction, &[lua("page", 3), labels(&[("procedure", "buy")])]);
    let folder = folder_with(FILE);
    std::fs::write(folder.path().join("after.ljprof"), after.complete()).unwrap();
    let diff = |flags| {
        Outcome::of(&mut command(folder.path(), &format!("diff app.ljprof after.ljprof {flags}")))
    };
    assert!(diff("--group-by procedure").succeeded().contains("procedure=buy"));
    assert_eq!(diff("--label procedure=buy --fail-above 5%").code, Some(3));
    assert_eq!(diff("--label procedure=list --fail-above 5%").code, Some(0));
    assert_eq!(diff("--metric wait --fail-above 5%").code, Some(0));
}

#[test]
fn firefox_gets_a_marker_for_each_stall_and_each_wait_that_is_not_idle() {
    let profile: Value =
        serde_json::from_str(&ljprof("export --format firefox", FILE).succeeded()).unwrap();
    let markers = &profile["threads"][0]["markers"];
    let spans =
        markers["data"].as_array().unwrap().iter().zip(markers["endTime"].as_array().unwrap());
    let ends: Vec<_> = spans
        .filter(|(data, _)| data["type"] == "LuaSpan")
        .map(|(_, end)| end.as_f64().unwrap())
        .collect();
    assert_eq!(ends, [200.0, 300.0, 400.0, 400.0, 800.0, 100.0, 500.0, 800.0, 1000.0]);
}

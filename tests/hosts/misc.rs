//! `misc.memprof` and `misc.sysprof`, on hosts that have none of their own.

use ljprof_core::tarantool::heap_delta;

use crate::harness::dumps::{self, counts, sum};
use crate::harness::{Host, Launch, assert_near, cc};

fn script(host: &Host, name: &str) -> Launch {
    host.script(&format!("tests/hosts/lua/api/{name}.lua"))
}

test_on!([tarantool, luajit, luajit2, newest, no_gc64, assertions]: every_allocation_is_charged);
fn every_allocation_is_charged(host: &Host) {
    let outcome = script(host, "hundred_strings").run();
    let events = dumps::memory(outcome.path("memprof.bin"));
    let expected = [("@hundred_strings.lua:5".into(), 2), ("@hundred_strings.lua:7".into(), 100)];
    assert_eq!(counts(&events.alloc), expected);
    assert_eq!(counts(&events.free), [("INTERNAL".into(), 102)]);
    assert!(heap_delta(&events).values().all(|held| held.bytes == 0), "{events:?}");
    outcome.capture().assert_complete();
}

test_on!([tarantool, luajit, luajit2, newest, no_gc64]: a_loop_is_split_with_its_trace);
fn a_loop_is_split_with_its_trace(host: &Host) {
    let outcome = script(host, "hundred_strings").arg("jit").run();
    let places = counts(&dumps::memory(outcome.path("memprof.bin")).alloc);
    println!("{places:?}");
    let on_line = sum(&places, "@hundred_strings.lua:7");
    let in_trace = sum(&places, "TRACE [1] started at @hundred_strings.lua:6");
    assert!(on_line > 0 && in_trace > 0 && on_line + in_trace == 100);
    assert!(sum(&places, "INTERNAL") > 0 && sum(&places, ".lua:0") == 0);
}

fn charging(host: &Host) -> Launch {
    script(host, "charges").env("LUA_CPATH", cc::module("late_library"))
}

test_on!([tarantool, luajit, newest, no_gc64]: memprof_charges_alike_with_and_without_whole_stacks);
fn memprof_charges_alike_with_and_without_whole_stacks(host: &Host) {
    let charges = |variable, value| {
        let outcome = charging(host).env(variable, value).run();
        let events = dumps::memory(outcome.path("memprof.bin"));
        let mut kinds = [counts(&events.alloc), counts(&events.realloc), counts(&events.free)];
        for (place, _) in kinds.iter_mut().flatten() {
            // A C function's address differs from run to run.
            place.truncate(place.find(":0x").unwrap_or(place.len()));
        }
        kinds
    };
    let whole = charges("LJPROF_MEM_INTERVAL", "all");
    assert!(whole[0].len() >= 10 && sum(&whole[0], "") > 10_000, "{whole:?}");
    assert_eq!(charges("LJPROF_START", "manual"), whole);
    assert_eq!(charges("LJPROF_MEM_INTERVAL", "4k"), whole);
}

test_on!([tarantool, luajit]: sampled_stacks_stay_whole_beside_memprof);
fn sampled_stacks_stay_whole_beside_memprof(host: &Host) {
    let outcome = charging(host).env("LJPROF_MEM_INTERVAL", "4k").run();
    let bytes = outcome.capture().folded("alloc-bytes");
    assert!(bytes.under("each_way") > 0.5 * bytes.total(), "{bytes}");
    assert_eq!(bytes.under("[truncated]"), 0.0, "{bytes}");
}

test_on!([tarantool, luajit, no_ffi, no_jit, assertions, lupa]: each_failure_has_its_message);
fn each_failure_has_its_message(host: &Host) {
    let outcome = script(host, "messages").env("LJPROF_START", "manual").run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("checked\n", ""));
    assert_eq!(outcome.files_in(""), ["memprof.bin", "messages.lua", "sysprof.bin"]);
}

test_on!([tarantool, luajit, newest]: our_own_work_adds_no_event);
fn our_own_work_adds_no_event(host: &Host) {
    let outcome = script(host, "nothing_between").run();
    for round in 1..=20 {
        let events = dumps::memory(outcome.path(format!("{round}.memprof")));
        assert!(events.is_empty(), "round {round}: {events:?}");
    }
}

test_on!([tarantool, luajit, newest]: recordings_run_side_by_side);
fn recordings_run_side_by_side(host: &Host) {
    let outcome = script(host, "together").env("LUA_CPATH", cc::module("late_library")).run();
    let places = counts(&dumps::memory(outcome.path("memory.bin")).alloc);
    assert_eq!(sum(&places, "@together.lua:8"), 600, "{places:?}");
    assert_eq!((sum(&places, "=late:1"), sum(&places, "make_late_table:")), (1, 1), "{places:?}");

    let stacks = dumps::cpu(outcome.path("cpu.bin"));
    assert_eq!(sum(&stacks, "").to_string(), outcome.stdout.trim());
    assert!(sum(&stacks, "@together.lua:7;") > 100, "{stacks:?}");

    let capture = outcome.capture_at("script.capture");
    capture.assert_complete();
    assert_eq!(capture.folded("alloc-count").under("keep"), 600.0);
}

test_on!([tarantool, luajit, newest]: each_of_the_ten_states_is_counted);
fn each_of_the_ten_states_is_counted(host: &Host) {
    let outcome = script(host, "states").run();
    println!("{}", outcome.stdout);
    assert_eq!(outcome.stdout.lines().count(), 10);
    for line in outcome.stdout.lines() {
        let [state, seen, all] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let share = seen.parse::<f64>().unwrap() / all.parse::<f64>().unwrap();
        let is_brief = matches!(state, "INTERP" | "RECORD" | "OPT" | "ASM");
        assert!(share > if is_brief { 0.0 } else { 0.5 }, "{line}");
    }
}

/// Gives the file's stacks.
fn check_intervals(launch: Launch, tolerance: f64) -> Vec<(String, u64)> {
    let outcome = launch.run();
    let (samples, intervals) = outcome.stdout.trim().split_once(' ').unwrap();
    let intervals = intervals.parse::<f64>().unwrap().floor();
    assert_near("samples", samples.parse().unwrap(), intervals, tolerance);
    let stacks = dumps::cpu(outcome.path("sysprof.bin"));
    assert_eq!(sum(&stacks, "").to_string(), samples);
    stacks
}

test_on!([tarantool, luajit]: each_interval_gives_one_sample);
fn each_interval_gives_one_sample(host: &Host) {
    let launch = script(host, "intervals");
    let whole = check_intervals(launch.clone().args(["10", "0.5", "C"]), 2.0);
    assert!(sum(&whole, "@intervals.lua:18;@intervals.lua:12;") > 40, "{whole:?}");
    assert!(sum(&whole, "lua_pcall:") + sum(&whole, "lua_call:") > 40, "{whole:?}");

    // The kernel's tick then covers several intervals.
    let coarse = launch.clone().through([cc::program("refuse_perf", &[])]);
    let leaves = check_intervals(coarse.args(["1", "0.5", "L"]), 25.0);
    assert!(sum(&leaves, "@intervals.lua:12;") > 400, "{leaves:?}");
    assert_eq!(sum(&leaves, "@intervals.lua:18;@intervals.lua:12;"), 0);

    check_intervals(launch.env("LJPROF_START", "manual").args(["1100", "1.3", "C"]), 0.0);
}

test_on!([luajit]: a_forked_child_has_no_runs);
fn a_forked_child_has_no_runs(host: &Host) {
    let outcome = script(host, "forked").run();
    let in_loops = |name| {
        let places = counts(&dumps::memory(outcome.path(name)).alloc);
        (sum(&places, "@forked.lua:18"), sum(&places, "@forked.lua:24"))
    };
    assert_eq!((in_loops("child.bin"), in_loops("parent.bin")), ((70, 0), (0, 30)));
    dumps::cpu(outcome.path("sysprof.bin"));
    outcome.capture_at("parent.capture").assert_complete();
}

test_on!([luajit]: dropped_events_are_told_at_stop);
fn dropped_events_are_told_at_stop(host: &Host) {
    let outcome = script(host, "stalled").run();
    let is_told = outcome.stdout.ends_with(" events were dropped: the output was too slow\t5\n");
    assert!(outcome.stdout.starts_with("nil\t") && is_told, "{outcome}");
}

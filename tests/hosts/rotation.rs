//! `LJPROF_DURATION`, `LJPROF_ROTATE`, `LJPROF_MAX_DISK` and `ljprof rotate`.

use std::fs;

use crate::harness::{Host, Launch, Process, assert_near, serving};

fn recording(host: &Host, manner: &str) -> Launch {
    let launch = serving(host, manner).env("LJPROF_START", "now").file("out/.keep", "");
    launch.env("LJPROF_OUT", "out/%n")
}

fn files(process: &Process) -> Vec<String> {
    let entries = fs::read_dir(process.path("out")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut paths: Vec<_> =
        names.filter(|it| it != ".keep").map(|it| format!("out/{it}")).collect();
    paths.sort();
    paths
}

/// Also checks that each file is complete.
fn disk_used(process: &Process) -> u64 {
    files(process).iter().for_each(|path| process.capture_at(path).assert_complete());
    bytes_so_far(process)
}

fn bytes_so_far(process: &Process) -> u64 {
    files(process).iter().flat_map(|path| process.path(path).metadata()).map(|it| it.len()).sum()
}

test_on!([tarantool]: duration_stops_the_recording_of_a_sleeping_host);
fn duration_stops_the_recording_of_a_sleeping_host(host: &Host) {
    let process = recording(host, "sleep").env("LJPROF_DURATION", "300ms").ready();
    process.wait_for_message("wrote", 1);
    let report = process.capture_at("out/0001").json_report();
    assert_eq!(report["complete"], true);
    assert!(report["recordings"][0]["duration_us"].as_u64() >= Some(300_000), "{report}");
    assert_eq!(process.status()["state"], "idle");
}

test_on!([tarantool]: each_rotated_file_stands_alone_and_no_sample_is_lost);
fn each_rotated_file_stands_alone_and_no_sample_is_lost(host: &Host) {
    let process = recording(host, "obey").env("LJPROF_ROTATE", "200ms").ready();
    process.order("burn(0.7)");
    process.ljprof(&["stop"]).run();
    let captures: Vec<_> = files(&process).iter().map(|path| process.capture_at(path)).collect();
    captures.iter().for_each(|capture| capture.assert_complete());
    let burnt: Vec<_> =
        captures.iter().map(|capture| capture.folded("cpu").under("burn")).collect();
    assert!(burnt.iter().filter(|&&micros| micros > 0.0).count() > 1, "{burnt:?}");
    assert_near("CPU time", burnt.iter().sum(), 700_000.0, 100_000.0);
    let samples: usize = captures.iter().map(|capture| capture.samples()).sum();
    assert_eq!(process.status()["recording"]["samples"], samples);
}

test_on!([tarantool, luajit]: a_slow_leak_shows_as_growth_between_files);
fn a_slow_leak_shows_as_growth_between_files(host: &Host) {
    let process = recording(host, "obey").env("LJPROF_MEM_INTERVAL", "all").ready();
    let retained_after = |order: &str| {
        process.order(&format!("{order} churn(5000) collectgarbage() collectgarbage()"));
        let capture = process.finish_file("rotate");
        capture.assert_complete();
        let retained = capture.folded("retained-bytes");
        (retained.under("leak"), capture.folded("alloc-bytes").under("leak"))
    };
    let (step, allocated) = retained_after("leak(1000)");
    assert!(step > 40_000.0 && step == allocated, "{step} of {allocated}");
    assert_eq!(retained_after("leak(1000)"), (2.0 * step, step));
    assert_eq!(retained_after(""), (2.0 * step, 0.0));
    assert_eq!(retained_after("kept = false"), (0.0, 0.0));
}

test_on!([luajit]: sampled_blocks_are_carried_with_their_weight);
fn sampled_blocks_are_carried_with_their_weight(host: &Host) {
    let process = recording(host, "obey").ready();
    process.order("leak(200000) collectgarbage() collectgarbage()");
    let [first, second] =
        ["rotate", "stop"].map(|it| process.finish_file(it).folded("retained-bytes").under("leak"));
    assert!(first > 8e6 && second == first, "{first}, then {second}");
}

fn repeat_until(process: &Process, order: &str, message: &str) {
    process.wait_until(message, |process| {
        process.order(order);
        process.stderr().contains(message)
    });
}

fn limited(host: &Host) -> Launch {
    recording(host, "obey").env("LJPROF_MEM_INTERVAL", "all").env("LJPROF_MAX_DISK", "256k")
}

test_on!([luajit]: max_disk_stops_the_recording_with_a_warning);
fn max_disk_stops_the_recording_with_a_warning(host: &Host) {
    let process = limited(host).ready();
    repeat_until(&process, "churn(20000)", "LJPROF_MAX_DISK");
    process.ljprof(&["stop"]).run();
    assert_near("bytes", disk_used(&process) as f64, 224.0 * 1024.0, 32.0 * 1024.0);
    process.order("churn(10)");
}

test_on!([luajit]: max_disk_with_rotation_drops_the_oldest_file);
fn max_disk_with_rotation_drops_the_oldest_file(host: &Host) {
    let process = limited(host).env("LJPROF_ROTATE", "1h").ready();
    repeat_until(&process, "churn(10000)", "out/0006");
    process.finish_file("stop");
    assert!(disk_used(&process) <= 256 << 10);
    assert!(files(&process).len() > 1 && !process.path("out/0001").exists());
}

test_on!([luajit]: rotation_makes_room_for_a_scripts_recording);
fn rotation_makes_room_for_a_scripts_recording(host: &Host) {
    let process = limited(host).env("LJPROF_ROTATE", "1h").ready();
    while process.path("out/0001").exists() {
        process.order("churn(2000)");
        process.finish_file("rotate");
    }
    // A new file needs an eighth of the allowance.
    process.wait_until("less room than that", |process| {
        process.order("churn(500)");
        bytes_so_far(process) > 224 << 10
    });
    process.order(
        "local ljprof = require('ljprof')
        assert(ljprof.start({ out = 'out/script', rotate = 'none' })) leak(100) assert(ljprof.stop())",
    );
    let script = files(&process).pop().unwrap();
    assert_eq!(process.capture_at(script).folded("alloc-count").under("leak"), 100.0);
    process.finish_file("stop").assert_complete();
    assert!(disk_used(&process) <= 256 << 10);
}

test_on!([luajit]: the_files_of_a_recording_that_has_stopped_are_never_dropped);
fn the_files_of_a_recording_that_has_stopped_are_never_dropped(host: &Host) {
    let process = limited(host).env("LJPROF_ROTATE", "1h").ready();
    let earlier = ["rotate", "stop"].map(|command| process.finish_file(command));
    process.ljprof(&["start"]).run();
    repeat_until(&process, "churn(10000)", "out/0009");
    assert!(!process.path("out/0003").exists());
    earlier.iter().for_each(|capture| capture.assert_complete());
}

test_on!([luajit]: rotation_deletes_only_regular_files);
fn rotation_deletes_only_regular_files(host: &Host) {
    let drained = ["sh", "-c", r#"mkfifo pipe && (cat pipe >/dev/null &) && exec "$@""#, "sh"];
    let launch = limited(host).env("LJPROF_ROTATE", "1h").env("LJPROF_OUT", "pipe");
    let process = launch.through(drained).ready();
    repeat_until(&process, "churn(10000)", "pipe-0008");
    assert!(process.path("pipe").exists() && !process.path("pipe-0002").exists());
}

test_on!([luajit]: live_blocks_that_fill_each_file_do_not_rotate_for_ever);
fn live_blocks_that_fill_each_file_do_not_rotate_for_ever(host: &Host) {
    let process = limited(host).env("LJPROF_ROTATE", "1h").ready();
    repeat_until(&process, "for _ = 1, 5000 do churn(1) kept = { kept, last } end", "has stopped");
    assert!(process.stderr().contains("the live blocks alone fill"), "{}", process.stderr());
}

test_on!([luajit]: a_later_file_lacks_older_blocks_only_if_its_recording_does);
fn a_later_file_lacks_older_blocks_only_if_its_recording_does(host: &Host) {
    let process = recording(host, "obey").ready();
    let is_late = |command| process.finish_file(command).json_report()["memory"]["late"] == true;
    assert_eq!(["rotate", "stop"].map(is_late), [false, false]);
    process.ljprof(&["start"]).run();
    assert_eq!(["rotate", "stop"].map(is_late), [true, true]);
}

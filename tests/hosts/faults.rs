//! A disk that fails, a host that dies, and a VM that runs out of memory.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use ljprof_core::event::Event;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::control::assert_fails;
use crate::harness::{Capture, Host, Launch, Process, serving};

fn recording(host: &Host, out: impl AsRef<Path>) -> Launch {
    let launch = serving(host, "obey").env("LJPROF_START", "now").env("LJPROF_OUT", out.as_ref());
    launch.env("LJPROF_MEM_INTERVAL", "all")
}

fn warning(capture: &Capture, code: &str) -> String {
    let report = capture.json_report();
    let found = report["warnings"].as_array().unwrap().iter().find(|it| it["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {}", report["warnings"]))["message"].to_string()
}

/// A FIFO, and its reading end, which nothing reads: a disk that hangs.
fn hung_disk(folder: &Path, name: &str) -> (PathBuf, File) {
    let path = folder.join(name);
    mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).unwrap();
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
    (path, reader)
}

fn peak_memory(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}

fn assert_ends_well(process: Process) {
    process.send_order("os.exit(0)");
    let outcome = process.wait();
    assert!(outcome.status.success(), "{outcome}");
}

test_on!([luajit]: a_slow_disk_costs_bounded_memory_and_counted_events);
fn a_slow_disk_costs_bounded_memory_and_counted_events(host: &Host) {
    let folder = tempfile::tempdir().unwrap();
    let (fifo, _unread) = hung_disk(folder.path(), "fifo");
    let process = recording(host, &fifo).ready();
    let before = peak_memory(&process);
    // The rings can overflow too, so only a round that is dropped whole shows a full backlog.
    let count = |name| process.status()["recording"][name].as_u64().unwrap();
    let mut recorded = None;
    while recorded.replace(count("memory_events")) != recorded {
        process.order("churn(500000)");
        assert!(peak_memory(&process) - before < 64 << 20, "{} bytes", peak_memory(&process));
    }
    println!("{} MiB more", (peak_memory(&process) - before) >> 20);
    assert!(count("dropped_memory_events") >= 500_000);

    let (mut reader, mut copy) =
        (File::open(&fifo).unwrap(), File::create(process.path("copy")).unwrap());
    let stop = process.ljprof(&["stop"]).spawn();
    std::io::copy(&mut reader, &mut copy).unwrap();
    assert!(stop.wait().status.success());
    let message = warning(&process.capture_at("copy"), "dropped-memory-events");
    assert!(message.contains("freed blocks can show as live"), "{message}");
    let dropped = count("dropped_memory_events").to_string();
    assert!(message.replace(',', "").contains(&dropped), "{message}, not {dropped}");
}

test_on!([tarantool]: a_disk_that_never_answers_holds_up_neither_start_nor_exit);
fn a_disk_that_never_answers_holds_up_neither_start_nor_exit(host: &Host) {
    let folder = tempfile::tempdir().unwrap();
    // With no reader at all, even opening it never returns.
    let (fifo, _) = hung_disk(folder.path(), "fifo");
    let process = recording(host, fifo).ready();
    process.order("churn(1000)");
    process.send_order("os.exit(0)");
    let outcome = process.wait();
    assert!(outcome.status.success(), "{outcome}");
    outcome.assert_said(&["the disk is too slow"]);
}

test_on!([luajit]: recordings_do_not_pile_up_behind_a_hung_disk);
fn recordings_do_not_pile_up_behind_a_hung_disk(host: &Host) {
    let folder = tempfile::tempdir().unwrap();
    let process = serving(host, "obey").env("LJPROF_MEM_INTERVAL", "all").ready();
    let disks = ["first", "second"].map(|name| hung_disk(folder.path(), name));
    for (fifo, _) in &disks {
        process.ljprof(&["start", "-o", fifo.to_str().unwrap()]).run();
        process.order("churn(100000)");
        let _stop = process.ljprof(&["stop"]).spawn();
        process.wait_until("the stop", |process| process.status()["state"] == "finishing");
    }
    process.order("C.poll(nil, 0, 1100)");
    assert_fails(process.ljprof(&["start"]), &["earlier ones still wait for the disk"]);

    // The writers now get SIGPIPE, which must not reach the host.
    drop(disks);
    process.wait_for_message("Broken pipe", 2);
    process.ljprof(&["start"]).run();
    assert_ends_well(process);
}

test_on!([tarantool]: a_full_disk_stops_the_recording_and_nothing_else);
fn a_full_disk_stops_the_recording_and_nothing_else(host: &Host) {
    let process = recording(host, "/dev/full").ready();
    process.wait_for_message("cannot write /dev/full: No space left on device", 1);
    process.wait_until("the failure", |process| process.status()["state"] == "failed");
    assert!(process.status()["error"].as_str().unwrap().contains("No space left"));
    let _caller = process.ljprof(&["start", "-o", "elsewhere"]).run();
    process.finish_file("stop").assert_complete();
    assert_ends_well(process);
}

test_on!([luajit]: a_limit_on_file_size_sends_the_host_no_signal);
fn a_limit_on_file_size_sends_the_host_no_signal(host: &Host) {
    let process = recording(host, "out").through(["prlimit", "--fsize=20000"]).ready();
    process.order("churn(100000)");
    process.wait_for_message("File too large", 1);
    warning(&process.capture_at("out"), "cut");
    assert_ends_well(process);
}

test_on!([luajit]: a_vanished_folder_is_reported);
fn a_vanished_folder_is_reported(host: &Host) {
    let process = recording(host, "out/").file("out/.keep", "").ready();
    process.wait_for_message("recording to", 1);
    fs::remove_dir_all(process.path("out")).unwrap();
    process.order("churn(1000)");
    process.wait_for_message("it has been deleted", 1);
    assert_fails(process.ljprof(&["start"]), &["cannot record to", "No such file"]);
    assert!(!process.stderr().contains("wrote"), "{}", process.stderr());
    assert_ends_well(process);
}

/// A second of the clock holds at most a second of the host's CPU time.
fn check_sudden_end(host: &Host, ending: &str, signal: Option<i32>) {
    let process = recording(host, "out.ljprof").through(["prlimit", "--core=0"]).ready();
    process.send_order(&format!("burn(1.5) {ending}"));
    let outcome = process.wait();
    assert_eq!(outcome.status.signal(), signal, "{outcome}");
    let capture = outcome.capture();
    warning(&capture, "ended-early");
    assert!(capture.ljprof(&["report"]).stdout.contains("ended early"));
    let kept = capture.folded("cpu").under("burn");
    assert!(kept > 400_000.0, "{kept} of 1,500,000 microseconds");
}

test_on!([luajit]: the_file_reads_after_sigkill);
fn the_file_reads_after_sigkill(host: &Host) {
    check_sudden_end(host, "C.raise(9)", Some(libc::SIGKILL));
}

test_on!([luajit]: the_file_reads_after_sigterm);
fn the_file_reads_after_sigterm(host: &Host) {
    check_sudden_end(host, "C.raise(15)", Some(libc::SIGTERM));
}

test_on!([tarantool]: the_file_reads_after_a_bare_exit);
fn the_file_reads_after_a_bare_exit(host: &Host) {
    check_sudden_end(host, "C._exit(0)", None);
}

// Tarantool's own handler reports the crash, and then aborts.
test_on!([tarantool]: the_file_reads_after_a_crash);
fn the_file_reads_after_a_crash(host: &Host) {
    check_sudden_end(host, "ffi.cast('int *', 8)[0] = 1", Some(libc::SIGABRT));
}

const TOO_MUCH: u64 = 2_000_000_000;

test_on!([tarantool, luajit]: the_allocation_that_failed_is_kept);
fn the_allocation_that_failed_is_kept(host: &Host) {
    // The host ends by itself after the error, or is killed the moment it has caught it.
    for order in
        [format!("hog({TOO_MUCH})"), format!("pcall(function() hog({TOO_MUCH}) end) C.raise(9)")]
    {
        let launch = recording(host, "out.ljprof").env("LJPROF_MEM_INTERVAL", "1MiB");
        let process = launch.through(["prlimit", &format!("--as={TOO_MUCH}")]).ready();
        process.send_order(&order);
        let capture = process.wait().capture();
        let is_it = |event: &Event| matches!(event, Event::OutOfMemory { size, .. } if (TOO_MUCH..TOO_MUCH + 100).contains(size));
        assert_eq!(capture.count(is_it), 1, "{order}");
        let message = warning(&capture, "out-of-memory");
        assert!(message.contains("1.86 GiB in hog (serving.lua"), "{message}");
    }
}

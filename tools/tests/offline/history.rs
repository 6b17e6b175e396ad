//! A folder of many hours and machines, asked by the clock.

use std::fs;
use std::io::Write;
use std::path::Path;

use ljprof_core::event::*;
use serde_json::Value;

use crate::support::*;

const MINUTE: u64 = 60_000_000_000;
/// 2023-11-14 12:00 UTC.
const NOON: u64 = 1_699_963_200_000_000_000;

/// Has a sample in the middle of each of its minutes, each in a chunk of its own.
fn capture(host: &str, start: u64, minutes: u64, is_complete: bool) -> Vec<u8> {
    let mut capture = Capture::new();
    (capture.meta.host_name, capture.meta.started_unix_nanos) = (text(host), start);
    let mut chunks = Vec::new();
    for minute in 0..minutes {
        capture.events.push(Event::Clock { nanos: minute * MINUTE + MINUTE / 2 });
        capture.samples(1, VmState::LuaFunction, &[lua(host, 1)]);
        capture.events.push(Event::Clock { nanos: (minute + 1) * MINUTE - 1 });
        capture.events.extend((is_complete && minute + 1 == minutes).then_some(Event::Complete));
        chunks.push(std::mem::take(&mut capture.events));
    }
    capture.encode(&chunks.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// From 12:00 to 16:00: db1 with a file an hour, and in a folder of its own, web with one in all.
fn history() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for hour in 0..4 {
        let file = capture("db1.example.org", NOON + hour * 60 * MINUTE, 60, true);
        fs::write(folder.path().join(format!("{}.ljprof", 12 + hour)), file).unwrap();
    }
    fs::create_dir(folder.path().join("web")).unwrap();
    fs::write(folder.path().join("web/all.ljprof"), capture("web", NOON, 240, false)).unwrap();
    std::os::unix::fs::symlink("..", folder.path().join("web/up")).unwrap();
    folder
}

fn run(folder: &Path, arguments: &[&str]) -> Outcome {
    Outcome::of(command(folder, "").args(arguments))
}

/// The samples, and the files that were read.
fn counts(folder: &Path, flags: &[&str]) -> (u64, usize) {
    let text = run(folder, &[&["report", "--json", "."], flags].concat()).succeeded();
    let report: Value = serde_json::from_str(&text).unwrap();
    (report["cpu"]["samples"].as_u64().unwrap(), report["recordings"].as_array().unwrap().len())
}

#[test]
fn a_range_takes_its_own_samples_from_its_own_files() {
    let folder = history();
    for (flags, expected) in [
        (&[][..], (240, 4)),
        (&["--recursive"], (480, 5)),
        (&["--since", "2023-11-14 14:00", "--until", "2023-11-14 15:00"], (60, 1)),
        (&["--since", "2023-11-14T16:50+03:00", "--until", "2023-11-14T14:10Z"], (20, 2)),
        (&["--since", "2023-11-14 15:30", "-r"], (60, 2)),
        (&["--until", "2023-11-14 12:05"], (5, 1)),
        (&["--since", "2023-11-14", "--until", "-1h"], (240, 4)),
        (&["--host", "web", "-r"], (240, 1)),
        (&["--host", "DB1", "-r", "--since", "2023-11-14 15:59"], (1, 1)),
    ] {
        assert_eq!(counts(folder.path(), flags), expected, "{flags:?}");
    }
}

#[test]
fn only_the_ends_of_other_files_are_read() {
    let folder = history();
    for name in ["12.ljprof", "15.ljprof"] {
        let mut bytes = fs::read(folder.path().join(name)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let killed = capture("killed", NOON, 30, false);
    fs::write(folder.path().join("killed.ljprof"), &killed[..killed.len() - 5]).unwrap();
    assert_eq!(
        counts(folder.path(), &["--since", "2023-11-14 13:00", "--until", "2023-11-14 15:00"]),
        (120, 2)
    );
    run(folder.path(), &["report", "."]).failed(1, "damaged");
}

#[test]
fn a_gzipped_file_counts_by_its_times() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(&capture("db1", NOON, 60, true)).unwrap();
    let folder = folder_with(&gzip.finish().unwrap());
    assert_eq!(counts(folder.path(), &["--since", "2023-11-14 12:45"]), (15, 1));
    run(folder.path(), &["report", ".", "--since", "2023-11-15"])
        .failed(1, "ends at 2023-11-14 12:59:59 UTC");
}

#[test]
fn times_are_local_and_reports_say_what_they_cover() {
    let folder = history();
    let local = |arguments: &str| {
        let mut command = command(folder.path(), arguments);
        command.args(["--since", "2023-11-14 17:00", "--until", "2023-11-14 17:30"]);
        Outcome::of(command.env("TZ", "MSK-3")).succeeded()
    };
    let covered = "2023-11-14 17:00:00 to 17:30:00 MSK";
    assert!(local("report .").contains(&format!("), {covered}\n")));
    assert!(local("diff . web").contains(&format!("{covered} -> {covered}")));
    assert_eq!(local("export . --format folded"), "db1.example.org (app.lua:1) 30000\n");
    let report: Value = serde_json::from_str(&local("report . --json")).unwrap();
    let [start, end] = [120, 150].map(|minutes| (NOON + minutes * MINUTE) / 1000);
    assert_eq!(
        report["covered"],
        serde_json::json!({ "start_unix_us": start, "end_unix_us": end })
    );
}

#[test]
fn a_question_with_no_answer_says_what_there_is() {
    let folder = history();
    for (flags, code, cause) in [
        (&["--since", "2023-11-15"][..], 1, "the last one before ends at 2023-11-14 15:59:59 UTC"),
        (&["--until", "2023-11-14"], 1, "the first one after starts at 2023-11-14 12:00:00 UTC"),
        (&["--host", "web"], 1, "no file is of the host web; there are db1.example.org"),
        (&["--since", "-1h", "--until", "-2h"], 2, "must be later than --since"),
        (&["--since", "teatime"], 2, "yesterday 14:00"),
        (&["--since", "-1h", "--from", "5s"], 2, "cannot be used with"),
    ] {
        run(folder.path(), &[&["report", "."], flags].concat()).failed(code, cause);
    }
    fs::create_dir_all(folder.path().join("empty/inner")).unwrap();
    run(folder.path(), &["report", "empty"]).failed(1, "--recursive");
}

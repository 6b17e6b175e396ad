use ljprof_core::event::{Event, VmState};

use crate::support::*;

const COMMANDS: [&str; 3] = ["report", "report --json", "export --format folded"];

/// A file with three samples in its first chunk and four in its second, and where the first ends.
fn two_chunks() -> (Vec<u8>, usize) {
    let mut capture = Capture::new();
    capture.meta.memory = None;
    capture.samples(3, VmState::LuaFunction, &[lua("early", 1)]);
    let split = capture.events.len();
    capture.samples(4, VmState::LuaFunction, &[lua("late", 5)]);
    capture.events.push(Event::Complete);
    let (first, second) = capture.events.split_at(split);
    (capture.encode(&[first, second]), capture.encode(&[first]).len())
}

#[track_caller]
fn assert_refused(file: &[u8], cause: &str) {
    for command in COMMANDS {
        ljprof(command, file).failed(1, &format!("ljprof: app.ljprof: {cause}"));
    }
}

#[test]
fn an_empty_file() {
    assert_refused(b"", "the file is empty");
}

#[test]
fn a_foreign_file() {
    assert_refused(b"print('hello')\n", "not an ljprof capture");
    assert_refused(b"x", "not an ljprof capture");
}

#[test]
fn a_newer_file() {
    let (mut file, _) = two_chunks();
    file[8] = 99;
    assert_refused(&file, "written by a newer ljprof (format version 99");
}

#[test]
fn a_damaged_file_is_refused_with_a_way_to_read_its_start() {
    let (mut file, second_chunk) = two_chunks();
    *file.last_mut().unwrap() ^= 1;
    let cause = format!(
        "the file is damaged at or after byte {second_chunk}: a chunk fails its checksum; \
         `head -c {second_chunk}`"
    );
    assert_refused(&file, &cause);
    assert_eq!(folded("", &file[..second_chunk]), "early (app.lua:1) 3000\n");
}

#[test]
fn a_file_cut_before_its_first_chunk_ends() {
    for length in [3, 10, 20, 40] {
        assert_refused(
            &two_chunks().0[..length],
            &format!("the file is cut short at byte {length}"),
        );
    }
}

#[test]
fn a_cut_file_reports_what_it_holds() {
    let (file, second_chunk) = two_chunks();
    for length in [second_chunk + 1, file.len() - 1] {
        let file = &file[..length];
        for command in COMMANDS {
            let outcome = ljprof(command, file);
            let warning = format!("warning: app.ljprof: the file is cut short at byte {length}");
            assert!(outcome.stderr.contains(&warning), "{outcome:?}");
            let stdout = outcome.succeeded();
            assert!(stdout.contains("early (app.lua:1)") && !stdout.contains("late ("), "{stdout}");
        }
        let report = json("", file);
        assert_eq!(report["complete"], false);
        assert_eq!(report["cpu"]["samples"], 3);
        assert_eq!(warning_codes(&report), ["cut", "ended-early"]);
    }
}

#[test]
fn a_file_that_stops_between_chunks_ended_early() {
    let (file, second_chunk) = two_chunks();
    assert!(ljprof("report", &file[..second_chunk]).succeeded().contains("ended early"));
    assert_eq!(warning_codes(&json("", &file[..second_chunk])), ["ended-early"]);

    let whole = ljprof("report", &file);
    assert!(whole.stderr.is_empty() && !whole.stdout.contains("ended early"), "{whole:?}");
}

#[test]
fn a_cut_after_a_complete_part_is_not_complete() {
    let mut file = two_chunks().0;
    file.push(2);
    assert_eq!(json("", &file)["complete"], false);
}

#[test]
fn a_path_that_is_no_file() {
    let folder = folder_with(b"");
    Outcome::of(&mut command(folder.path(), "report gone")).failed(1, "gone: No such file");
    let cause = ".: no capture in this folder (./app.ljprof: not read: the file is empty)";
    Outcome::of(&mut command(folder.path(), "report .")).failed(1, cause);
}

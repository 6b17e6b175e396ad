//! Several files, folders, pipes, gzip and filters.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use ljprof_core::event::{Event, Interval, StackId, VmId, VmState};
use serde_json::Value;

use crate::support::*;

const SECOND: u64 = 1_000_000_000;

/// Two seconds of a process: a sample in `early` at its start, and two in `late` a second on.
fn worker(pid: u32, start_seconds: u64) -> Capture {
    let mut capture = Capture::new();
    (capture.meta.pid, capture.meta.memory) = (pid, None);
    capture.meta.started_unix_nanos += start_seconds * SECOND;
    capture.samples(1, VmState::Trace, &[lua("main", 1), lua("early", 2)]);
    capture.events.push(Event::Clock { nanos: SECOND });
    capture.samples(2, VmState::Trace, &[lua("main", 1), lua("late", 3)]);
    capture.events.push(Event::Clock { nanos: 2 * SECOND });
    capture
}

fn gzip(file: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(file).unwrap();
    encoder.finish().unwrap()
}

fn folder(files: &[(&str, Vec<u8>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, file)| fs::write(folder.path().join(name), file).unwrap());
    folder
}

fn run(folder: &Path, arguments: &str) -> Outcome {
    Outcome::of(&mut command(folder, &format!("report {arguments}")))
}

fn report(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&run(folder, &format!("--json {arguments}")).succeeded()).unwrap()
}

#[test]
fn a_folder_gives_each_of_its_captures_once() {
    let (a, b) = (worker(1, 0).complete(), worker(2, 0).complete());
    let folder = folder(&[
        ("a.ljprof", a.clone()),
        ("a.ljprof.gz", gzip(&a)),
        ("b", b),
        ("notes.txt", b"lorem ipsum".into()),
        ("log.gz", gzip(b"text")),
        ("lock", Vec::new()),
        ("new.ljprof", Vec::new()),
    ]);
    fs::create_dir(folder.path().join("deeper")).unwrap();
    fs::write(folder.path().join("deeper/c.ljprof"), worker(3, 0).complete()).unwrap();
    for paths in [".", ". b ./b . a.ljprof"] {
        let report = report(folder.path(), paths);
        assert_eq!(report["cpu"]["samples"], 6);
        assert_eq!(report["recordings"][1]["pid"], 2);
        let warnings = report["warnings"].as_array().unwrap();
        let skipped: Vec<_> = warnings.iter().map(|it| it["file"].as_str().unwrap()).collect();
        assert_eq!(skipped, ["./new.ljprof", "./a.ljprof.gz"]);
    }
    assert!(
        run(folder.path(), ".").succeeded().starts_with("tarantool app.lua (2 processes, 2.00 s")
    );
    run(folder.path(), "b notes.txt").failed(1, "notes.txt: not an ljprof capture");
}

#[test]
fn stdin_and_gzip_read_as_the_file_does() {
    let file = worker(1, 0).complete();
    let zipped = gzip(&file);
    let two_members = [gzip(&file[..30]), gzip(&file[30..])].concat();
    let folder = folder(&[("plain", file), ("zipped", zipped), ("joined", two_members)]);
    let expected = run(folder.path(), "plain").succeeded();
    for name in ["plain", "zipped", "joined"] {
        assert_eq!(run(folder.path(), name).succeeded(), expected);
        let stdin = File::open(folder.path().join(name)).unwrap();
        let piped = Outcome::of(command(folder.path(), "report - -").stdin(stdin));
        assert_eq!(piped.succeeded(), expected);
    }
}

#[test]
fn a_cut_gzip_is_a_cut_file() {
    let capture = worker(1, 0);
    let (first, second) = capture.events.split_at(capture.events.len() - 3);
    let zipped = gzip(&capture.encode(&[first, second]));
    let report = json("", &zipped[..zipped.len() - 20]);
    assert_eq!(warning_codes(&report), ["cut", "ended-early"]);
    assert_eq!(report["cpu"]["samples"], 1);
}

#[test]
fn files_that_do_not_fit_together_are_warned_of() {
    let mut dense = worker(2, 0);
    dense.meta.memory = Some(Interval::All);
    let files = [
        ("a", worker(1, 0)),
        ("next", worker(1, 2)),
        ("during", worker(1, 1)),
        ("later", worker(1, 9)),
        ("dense", dense),
    ];
    let folder = folder(&files.map(|(name, capture)| (name, capture.complete())));
    for (paths, codes) in [
        ("next a", &[][..]),
        ("a during", &["overlap"]),
        ("a later", &["gap"]),
        ("a dense", &["settings-differ", "no-memory-events", "no-collection"]),
        ("a dense --metric cpu", &[]),
    ] {
        assert_eq!(warning_codes(&report(folder.path(), paths)), codes, "{paths}");
    }
}

#[test]
fn filters_choose_samples() {
    let mut second = worker(2, 1);
    let (vm, state, stack) = (Some(VmId(2)), VmState::Trace, StackId(1));
    second.events.push(Event::Sample { thread: 2, vm, state, stack, nanos: 1 });
    let folder = folder(&[("a", worker(1, 0).complete()), ("b", second.complete())]);
    for (filters, samples) in [
        ("", 7),
        ("--pid 1", 3),
        ("--pid 1,2 --vm 1", 6),
        ("--vm 2", 1),
        ("--to 1s", 1),
        ("--from 1 --to 1.5s", 3),
        ("--from 2s --pid 2", 3),
        ("--focus ^early", 2),
        ("--focus early --focus app.lua:3", 6),
        ("--focus main --ignore ear|nothing", 5),
        ("--ignore main", 0),
    ] {
        assert_eq!(
            report(folder.path(), &format!(". {filters}"))["cpu"]["samples"],
            samples,
            "{filters}"
        );
    }
    assert!(run(folder.path(), ". --vm 2").succeeded().contains("\nFiltered by --vm 2\n"));
    assert!(
        run(folder.path(), ". --focus nothing").stderr.contains("the filters leave no CPU samples")
    );
    for (filters, code, cause) in [
        ("--pid 3", 1, "no file is of process 3; there are 1, 2"),
        ("--vm 3", 1, "there is no VM 3"),
        ("--from 1m", 1, "after the end of the recording, at 3.00 s"),
        ("--from 2s --to 1s", 2, "--to must be later"),
        ("--from soon", 2, "expected a time"),
        ("--focus (", 2, "--focus"),
    ] {
        run(folder.path(), &format!(". {filters}")).failed(code, cause);
    }
}

#[test]
fn an_early_copy_never_hides_the_whole_capture() {
    let mut capture = Capture::new();
    capture.samples(100, VmState::LuaFunction, &[lua("spin", 1)]);
    let early = capture.complete();
    capture.events.push(Event::Complete);
    capture.samples(300, VmState::LuaFunction, &[lua("spin", 1)]);
    let whole = capture.complete();
    for names in [["a", "b", "c"], ["c", "b", "a"], ["b", "a", "c"]] {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in names.iter().zip([&early[..], &whole, &whole[..whole.len() - 9]]) {
            std::fs::write(folder.path().join(format!("{name}.ljprof")), bytes).unwrap();
        }
        let report = Outcome::of(&mut command(folder.path(), "report . --json")).succeeded();
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["cpu"]["samples"], 400, "{names:?}");
    }
}

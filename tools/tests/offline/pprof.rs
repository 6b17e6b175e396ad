//! The pprof export, as Google's pprof reads it.

use std::fs;
use std::path::Path;
use std::process::Command;

use ljprof_core::event::*;
use serde_json::Value;

use crate::exports::{AWKWARD, SAMPLE, awkward_capture};
use crate::support::*;

fn export(folder: &Path, options: &str) {
    Outcome::of(&mut command(folder, &format!("export . --format pprof -o out {options}")))
        .succeeded();
}

fn pprof(folder: &Path, options: &str) -> String {
    let mut go = Command::new("go");
    go.current_dir(folder).args(["tool", "pprof"]).args(options.split(' ')).arg("out");
    let output = go.output().expect("pprof comes with Go, which scripts/test installs");
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn total(folder: &Path, options: &str) -> u64 {
    let top = pprof(folder, &format!("-top {options}"));
    let figure = top.split_once("% of ").unwrap().1;
    figure[..figure.find(|it: char| !it.is_ascii_digit()).unwrap()].parse().unwrap()
}

/// Two processes with two VMs each, whose sampled blocks stand for fractions.
fn fleet() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for pid in [7, 8] {
        let mut capture = Capture::new();
        (capture.meta.pid, capture.meta.memory) = (pid, Some(Interval::Mean(1000)));
        for line in 1..200 {
            let (stack, vm) = (capture.stack(&[lua("f", line)]), VmId(1 + line % 2));
            let block = Block { address: u64::from(line) << 16, size: u64::from(line * pid) };
            let (state, nanos) = (VmState::LuaFunction, u64::from(pid) * 1000);
            capture.events.push(Event::Sample { thread: pid, vm: Some(vm), state, stack, nanos });
            capture.events.push(Event::Alloc { vm, stack, block });
            capture.events.extend((line % 3 == 0).then_some(Event::Free { vm, stack, block }));
        }
        capture.events.extend([Event::Marked { vm: VM }, Event::Swept { vm: VM }]);
        fs::write(folder.path().join(format!("{pid}.ljprof")), capture.complete()).unwrap();
    }
    folder
}

#[test]
fn its_totals_are_ours() {
    for folder in [folder_with(SAMPLE), fleet()] {
        let folder = folder.path();
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let report = Outcome::of(command(folder, "report --json").args(files)).succeeded();
        let report: Value = serde_json::from_str(&report).unwrap();
        for (metric, options) in [
            ("cpu", "-unit=us -sample_index=cpu"),
            ("alloc-bytes", "-unit=B -sample_index=alloc_space"),
            ("alloc-count", "-sample_index=alloc_objects"),
            ("live-bytes", "-unit=B -sample_index=inuse_space"),
            ("live-count", "-sample_index=inuse_objects"),
            ("peak-bytes", "-unit=B"),
            ("retained-bytes", "-unit=B"),
        ] {
            export(folder, &format!("--metric {metric}"));
            assert_eq!(report["metrics"][metric]["total"], total(folder, options), "{metric}");
        }
        export(folder, "");
        assert_eq!(report["cpu"]["samples"], total(folder, "-sample_index=samples"));
    }
}

#[test]
fn it_has_gos_names_and_our_lines() {
    let folder = folder_with(SAMPLE);
    let folder = folder.path();
    export(folder, "");
    assert!(fs::read(folder.join("out")).unwrap().starts_with(&[0x1f, 0x8b]));
    let raw = pprof(folder, "-raw");
    for part in [
        "Comment: 2 CPU samples dropped",
        "PeriodType: cpu nanoseconds\nPeriod: 1003009\nTime: 2023-11-1",
        "Duration: 120",
        "samples/count cpu/nanoseconds[dflt]",
        "host:[box] pid:[4242] process:[tarantool] vm:[1]",
        "checksum (app.lua:3) app.lua:5",
    ] {
        assert!(raw.contains(part), "no {part} in {raw}");
    }
    let top = pprof(folder, "-top -nodecount=1");
    assert!(top.ends_with("50ms 50.00%  checksum (app.lua:3)\n"), "{top}");

    export(folder, "--metric live-bytes");
    let types = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]";
    let raw = pprof(folder, "-raw");
    // With one, Parca would take what is live for a difference.
    assert!(raw.contains(types) && !raw.contains("Duration"), "{raw}");
}

#[test]
fn labels_tell_processes_and_vms_apart() {
    let folder = fleet();
    export(folder.path(), "");
    let raw = pprof(folder.path(), "-raw");
    for (labels, samples) in
        [("pid:[7] process:[tarantool] vm:[1]", 99), ("pid:[8] process:[tarantool] vm:[2]", 100)]
    {
        assert_eq!(raw.matches(labels).count(), samples);
    }
}

#[test]
fn names_stay_text() {
    let folder = folder_with(&awkward_capture());
    export(folder.path(), "");
    let raw = pprof(folder.path(), "-raw");
    assert!(raw.chars().all(|it| !it.is_control() || it == '\n'), "{raw}");
    for (_, name) in AWKWARD {
        assert!(raw.contains(&format!("{name} ({name}:1) {name}:1")), "no {name} in {raw}");
    }
}

#[test]
fn a_running_line_is_not_given_as_the_start_of_its_function() {
    let mut capture = Capture::new();
    capture.samples(1, VmState::LuaFunction, &[lua("f", 7)]);
    let folder = folder_with(&capture.complete());
    for (options, start) in [("", " s=7"), ("--by line", " s=0")] {
        export(folder.path(), options);
        let raw = pprof(folder.path(), "-raw");
        assert!(raw.contains(" app.lua:8") && raw.contains(start), "{raw}");
    }
}

#[test]
fn under_a_budget_the_period_is_the_mean_of_those_used() {
    let folder = folder_with(&crate::budget::capture(0));
    for (metric, period) in [("cpu", 2_500_000), ("alloc-bytes", 13926)] {
        export(folder.path(), &format!("--metric {metric}"));
        let raw = pprof(folder.path(), "-raw");
        assert!(raw.contains(&format!("Period: {period}\n")), "{raw}");
    }
}

#[test]
fn it_has_labels_and_waits() {
    let folder = folder_with(crate::latency::FILE);
    export(folder.path(), "--metric cpu");
    assert_eq!(
        total(
            folder.path(),
            "-unit=us -sample_index=cpu -relative_percentages -tagfocus=procedure=buy"
        ),
        30_000
    );
    std::fs::remove_file(folder.path().join("out")).unwrap();
    export(folder.path(), "--metric wait");
    assert_eq!(
        total(folder.path(), "-unit=us -relative_percentages -tagfocus=fiber=pool"),
        300_000
    );
}

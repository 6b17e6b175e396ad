//! What a process that is always recorded leaves, and what it takes to push and to ask that.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ljprof_core::event::Meta;
use ljprof_core::format::{CaptureReader, Encoder};
use ljprof_core::source::Source;
use rustix::process::Signal;

use crate::harness::made_up::SECOND;
use crate::harness::nginx::Nginx;
use crate::harness::pyroscope::Pyroscope;
use crate::harness::{hosts, product};
use crate::measure::{Spread, alternate, cost, rounds, table};

const SECONDS: u64 = 60;
const FILES: u64 = 10_000;
const MINUTE: u64 = 60 * SECOND;

pub fn run() {
    let columns = [
        "load",
        "recording",
        "MB a day on disk",
        "MB a day sent",
        "the pusher's share of a core",
        "its MiB",
    ];
    table("An nginx worker, for a minute", &columns);
    let captures = [
        ("busy", "LJPROF", "cpu,mem"),
        ("busy", "LJPROF", "all"),
        ("busy", "LJPROF_BUDGET", "1%"),
        ("idle", "LJPROF", "cpu,mem"),
    ]
    .map(minute);
    history(&captures[2]);
}

/// Gives the worker's capture.
fn minute((load, variable, value): (&str, &str, &str)) -> Vec<u8> {
    let nginx = Nginx::start(&hosts::nginx(), "tests/bench/lua/handler.lua", "", |launch| {
        launch.through(Nginx::OPEN_FOLDER).env(variable, value)
    });
    let server = Pyroscope::start();
    let pusher = product::ljprof(&["push", "--follow", "--to", &server.url()])
        .arg(nginx.process.path(""))
        .spawn();
    nginx.get();
    match load {
        "busy" => {
            _ = hosts::wrk()
                .command()
                .bare()
                .args(["-t1", "-c16", &format!("-d{SECONDS}s"), &nginx.url()])
                .run()
        }
        _ => std::thread::sleep(Duration::from_secs(SECONDS)),
    }
    let status = fs::read_to_string(format!("/proc/{}/status", pusher.pid())).unwrap();
    let kibibytes: f64 =
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    pusher.signal(Signal::TERM);
    let pusher = pusher.wait();
    assert!(pusher.status.success(), "{pusher}");
    let worker = outcome
        .captures()
        .into_iter()
        .find(|it| !it.path.ends_with(format!("nginx-{}-0001.ljprof", outcome.pid)));
    let capture = fs::read(worker.unwrap().path).unwrap();
    let sent: usize = server
        .state()
        .requests
        .iter()
        .map(|it| it.1["content-length"].parse::<usize>().unwrap())
        .sum();
    let [stored, sent] =
        [capture.len(), sent].map(|bytes| bytes as f64 * (86_400 / SECONDS) as f64 / 1e6);
    let share = 100.0 * pusher.cpu_seconds / pusher.wall_seconds;
    println!(
        "| {load} | `{variable}={value}` | {stored:.0} | {sent:.0} | {share:.2}% | {:.0} |",
        kibibytes / 1024.0
    );
    capture
}

fn history(capture: &[u8]) {
    let meta = CaptureReader::new(capture).unwrap().meta().clone();
    let description = |meta: &Meta| {
        let mut bytes = Vec::new();
        Encoder::new(meta).seal(&mut bytes);
        bytes
    };
    let (events, first) =
        (&capture[description(&meta).len()..], meta.started_unix_nanos - FILES * MINUTE);
    let fill = |folder: &Path, minutes: std::ops::Range<u64>| {
        for minute in minutes {
            let meta = Meta {
                pid: 1 + minute as u32,
                started_unix_nanos: first + minute * MINUTE,
                ..meta.clone()
            };
            fs::write(
                folder.join(format!("{minute}.ljprof")),
                [&description(&meta), events].concat(),
            )
            .unwrap();
        }
    };
    let ([week, hour], middle) = ([(); 2].map(|()| tempfile::tempdir().unwrap()), FILES / 2);
    fill(week.path(), 0..FILES);
    fill(hour.path(), middle..middle + 60);
    let [since, until] =
        [middle, middle + 60].map(|minute| format!("@{}", (first + minute * MINUTE) / SECOND));
    let reports = [&week, &hour].map(|it| {
        product::ljprof(&["report", "--since", &since, "--until", &until]).arg(it.path())
    });
    let costs = alternate(&reports, rounds(), cost);
    table("`ljprof report` on an hour of one-minute files", &["the folder has", "ms"]);
    for (name, costs) in ["10,000 files", "that hour alone"].iter().zip(&costs) {
        println!("| {name} | {:.0} |", Spread::of(costs.iter().map(|it| it.wall * 1e3)));
    }
}

//! What a snapshot of a large heap costs the host, and whoever waits for the answer.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Launch, hosts, product};
use crate::measure::{Spread, rounds, table, timed};

const MIB: f64 = 1024.0 * 1024.0;

pub fn run() {
    let columns = [
        "objects",
        "taken",
        "heap, MiB",
        "the host's longest pause, ms",
        "`ljprof heap`, s",
        "file, MiB",
        "`ljprof report`, s",
        "its memory, MiB",
    ];
    table("Snapshots of the heap", &columns);
    for (count, is_loaded) in [(1_000_000, true), (10_000_000, true), (10_000_000, false)] {
        let host = hosts::luajit().script("tests/bench/lua/big_heap.lua").arg(count.to_string());
        let (host, how) =
            if is_loaded { (host, "by a clone") } else { (host.bare(), "from outside") };
        let runs: Vec<_> = (0..rounds().min(3)).map(|_| measure(&host)).collect();
        let cells = (0..6).map(|at| format!("{:.2}", Spread::of(runs.iter().map(|it| it[at]))));
        println!("| {count} | {how} | {} |", Vec::from_iter(cells).join(" | "));
    }
}

fn measure(host: &Launch) -> [f64; 6] {
    let host = host.ready();
    let (taking, taken) = timed(&host.ljprof(&["heap", "-o", "big.ljheap"]));
    assert!(taken.status.success(), "{taken}");
    fs::write(host.path("go"), "").unwrap();
    let pause = host.wait().stdout.lines().last().unwrap().parse().unwrap();

    let file = taken.path("big.ljheap");
    let (report, mut most_kib) = (product::ljprof(&["report", "--json"]).arg(&file).spawn(), 0.0);
    // A process that has ended has no such line.
    while let Some(kib) = high_water(&format!("/proc/{}/status", report.pid())) {
        most_kib = kib;
        std::thread::sleep(Duration::from_millis(5));
    }
    let report = report.wait();
    let heap =
        serde_json::from_str::<Value>(&report.stdout).unwrap()["heap"]["counted_bytes"].take();
    let [heap, file] = [heap.as_f64().unwrap(), file.metadata().unwrap().len() as f64];
    [heap / MIB, pause, taking.wall, file / MIB, report.wall_seconds, most_kib / 1024.0]
}

fn high_water(status: &str) -> Option<f64> {
    let text = fs::read_to_string(status).ok()?;
    text.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

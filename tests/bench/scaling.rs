//! What ten times the events, functions or live blocks cost.

use crate::harness::{hosts, product};
use crate::measure::{Spread, alternate, cost, rounds, table, timed};

/// Each with its smaller count.
const KINDS: [(&str, u64); 3] = [("events", 2_000_000), ("functions", 10_000), ("blocks", 500_000)];

pub fn run() {
    let columns = ["of", "from", "the script alone", "recording every event", "`ljprof report`"];
    table("CPU time for ten times as many", &columns);
    for (kind, count) in KINDS {
        let costs = alternate(&[count, 10 * count], rounds().min(5), |count| {
            let script = hosts::luajit().script("tests/bench/lua/many.lua");
            let script = script.arg(kind).arg(count.to_string());
            let (recorded, outcome) = timed(&script.clone().env("LJPROF_MEM_INTERVAL", "all"));
            let report = product::ljprof(&["report"]).arg(&outcome.capture().path);
            [cost(&script.bare()), recorded, cost(&report)]
        });
        let [bare, recorded, report] = [0, 1, 2].map(|step| {
            Spread::paired(&costs[1], &costs[0], |many, few| many[step].cpu / few[step].cpu)
        });
        println!("| {kind} | {count} | {bare:.1} | {recorded:.1} | {report:.1} |");
    }
}

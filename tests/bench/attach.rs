//! For how long an attach holds a host up, by the host's own clock.

use std::fs;

use crate::harness::hosts;
use crate::measure::{Spread, rounds, table, timed};

pub fn run() {
    table("Attaching", &["host", "its longest pause, ms", "`ljprof attach`, ms"]);
    for (name, host) in [("luajit", hosts::luajit()), ("Tarantool", hosts::tarantool())] {
        let measure = |_| {
            let host = host.script("tests/bench/lua/big_heap.lua").arg("100000").bare().ready();
            let (cost, outcome) = timed(&host.ljprof(&["attach"]));
            assert!(outcome.status.success(), "{outcome}");
            fs::write(host.path("go"), "").unwrap();
            [host.wait().stdout.lines().last().unwrap().parse().unwrap(), 1e3 * cost.wall]
        };
        let runs: Vec<[f64; 2]> = (0..rounds()).map(measure).collect();
        let [pause, whole] = [0, 1].map(|at| Spread::of(runs.iter().map(|it| it[at])));
        println!("| {name} | {pause:.1} | {whole:.0} |");
    }
}

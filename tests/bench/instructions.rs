//! The instructions that small steps take, by Callgrind, which no noise reaches.

use crate::harness::{Launch, hosts};
use crate::measure::table;
use crate::modes::{IDLE, MEMORY};

/// What each is, its name in steps.lua, and how many are counted.
const STEPS: [(&str, &str, u32); 3] = [
    ("an allocation and its free", "allocation", 500_000),
    ("a load of a short chunk", "load", 5000),
    ("a trace of a short loop", "trace", 400),
];

pub fn run() {
    table("Instructions, on every thread", &["step", "no profiler", IDLE.name, MEMORY.name]);
    for (what, step, count) in STEPS {
        let script = hosts::luajit().script("tests/bench/lua/steps.lua").arg(step);
        let launches = [script.clone().bare(), IDLE.apply(script.clone()), MEMORY.apply(script)];
        // Start and exit are in both runs.
        let each = |it| (total(&it, 2 * count) - total(&it, count)) / f64::from(count);
        let [bare, idle, memory] = launches.map(each);
        println!("| {what} | {bare:.0} | {:+.0} | {:+.0} |", idle - bare, memory - bare);
    }
}

fn total(script: &Launch, count: u32) -> f64 {
    let callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=counts"];
    let outcome = script.clone().arg(count.to_string()).through(callgrind).run();
    let counts = std::fs::read_to_string(outcome.path("counts")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("summary: ")).unwrap().parse().unwrap()
}

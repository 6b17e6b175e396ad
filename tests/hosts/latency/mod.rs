//! Labels, waits, stalls and the collector's pauses, against what each script has measured itself.

mod collector;
mod fibers;
mod own_labels;
mod requests;
mod threads;

use serde_json::Value;

use crate::harness::{Capture, Host, Launch, Outcome};

fn script(host: &Host, name: &str) -> Launch {
    let launch = host.script(&format!("tests/hosts/lua/latency/{name}.lua"));
    launch.file("instance.lua", include_str!("../lua/latency/instance.lua")).env("LJPROF", "all")
}

fn printed(outcome: &Outcome) -> Vec<f64> {
    outcome.stdout.lines().map(|line| line.parse().expect(line)).collect()
}

/// The list that `report --FLAG --json` has under the flag's name.
fn rows(capture: &Capture, flag: &str) -> Vec<Value> {
    let rows = capture.json_with(&[&format!("--{flag}")])[flag].take();
    println!("{}", capture.ljprof(&["report", &format!("--{flag}"), "--top", "20"]).stdout);
    serde_json::from_value(rows).unwrap()
}

fn has(row: &Value, function: &str) -> bool {
    row["frames"].as_array().unwrap().iter().any(|frame| frame["name"] == function)
}

fn sum(rows: &[Value], function: &str, field: &str) -> f64 {
    rows.iter().filter(|row| has(row, function)).map(|row| row[field].as_f64().unwrap()).sum()
}

/// The groups, by these keys, in which a function has allocated its strings.
fn groups_of(capture: &Capture, keys: &str, function: &str) -> Vec<String> {
    let flags = ["--metric", "alloc-bytes", "--group-by", keys];
    let stacks = capture
        .folded_with(&flags)
        .stacks
        .into_iter()
        .filter(|it| it.has(function) && it.has("make"));
    let roots = |stack: crate::harness::Stack| {
        let roots = stack.frames.iter().take(keys.split(',').count());
        roots.map(|frame| &*frame.text).collect::<Vec<_>>().join(" ")
    };
    Vec::from_iter(stacks.map(roots).collect::<std::collections::BTreeSet<_>>())
}

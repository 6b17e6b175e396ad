//! What sampling adds to a script's CPU time, beside the least that it could.

use crate::harness::{Host, Launch, cc, hosts};
use crate::measure::{cost, rounds, table, under};
use crate::modes::{BUDGET, CPU, DEFAULT, IDLE};
use crate::pairs;

/// A script of the repository, and its argument.
pub type Workload = (&'static str, &'static str);

pub const CHURN: Workload = ("tests/workloads/churn.lua", "80");
pub const SERVICE: Workload = ("tests/workloads/service.lua", "100000");
const STORM: Workload = ("tests/workloads/compile_storm.lua", "20");
const AVL: Workload = ("tests/workloads/avl.lua", "200000");

pub fn run() {
    for (name, host) in [("luajit", hosts::luajit()), ("Tarantool", hosts::tarantool())] {
        let workloads = [CHURN, SERVICE, STORM, AVL];
        let columns = workloads.map(|workload| contenders(&host, workload));
        let headings = workloads.iter().zip(&columns).map(|((script, argument), column)| {
            let script = script.rsplit('/').next().unwrap();
            format!("{script} {argument}, {:.2} s", cost(&column[0].1).cpu)
        });
        let headings: Vec<_> = headings.collect();
        let headings: Vec<_> = [name].into_iter().chain(headings.iter().map(|it| &**it)).collect();
        table("CPU time against no profiler", &headings);
        for (row, (contender, _)) in columns[0].iter().enumerate() {
            let ratio = |column: &Vec<(_, _)>| pairs::ratio(&column[row].1, &column[0].1, rounds());
            let cells = columns.iter().map(|column| format!("{:.3}", ratio(column)));
            println!("| {contender} | {} |", cells.collect::<Vec<_>>().join(" | "));
        }
    }
}

/// The first has no profiler.
fn contenders(host: &Host, (script, argument): Workload) -> Vec<(&'static str, Launch)> {
    let floors = cc::module("floors");
    let under = |profiler| under(host, profiler, script).arg(argument).env("LUA_CPATH", &floors);
    let mut all = vec![
        ("nothing", under("none").bare()),
        ("floor: an empty handler", under("timer").bare()),
        ("floor: a counting hook", under("hook").bare()),
    ];
    all.extend([IDLE, BUDGET, CPU, DEFAULT].map(|mode| (mode.name, mode.apply(under("none")))));
    all
}

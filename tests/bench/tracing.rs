//! The wall time of recording every event, which takes a second core, and of other profilers.

use crate::harness::{Host, Launch, hosts};
use crate::measure::{Spread, alternate, peer, rounds, table, timed, under};
use crate::modes::{EVERY_EVENT, IDLE};
use crate::overhead::{CHURN, SERVICE};

const BOX: &str = "tests/bench/lua/box.lua";

pub fn run() {
    table("Against no profiler", &["host", "workload", "profiler", "wall", "CPU"]);
    let mut hosts = vec![("luajit", hosts::luajit()), ("Tarantool", hosts::tarantool())];
    hosts.extend(peer().map(|peer| ("peer", peer)));
    for (name, host) in &hosts {
        for script in [CHURN.0, SERVICE.0, BOX] {
            if script != BOX || *name != "luajit" {
                compare(name, script, &contenders(host, *name == "peer", script));
            }
        }
    }
}

/// The first has no profiler.
fn contenders(host: &Host, has_built_ins: bool, script: &str) -> Vec<(&'static str, Launch)> {
    let under = |profiler| under(host, profiler, script);
    let mut all =
        vec![("", under("none").bare()), (EVERY_EVENT.name, EVERY_EVENT.apply(under("none")))];
    if has_built_ins {
        // Under box.lua it writes gigabytes, and does not finish.
        if script != BOX {
            all.push(("built-in memprof", under("memprof").bare()));
        }
        all.push(("built-in sysprof", under("sysprof").bare()));
    } else {
        all.push(("our misc.memprof", IDLE.apply(under("memprof"))));
        all.push(("jit.p", under("jit.p").bare()));
    }
    all
}

fn compare(host: &str, script: &str, contenders: &[(&str, Launch)]) {
    let workload = script.rsplit('/').next().unwrap();
    let expected = contenders[0].1.run().stdout;
    let costs = alternate(contenders, rounds(), |(name, launch)| {
        // The built-in sysprof can crash its host.
        let (cost, outcome) = timed(launch);
        let is_sound = outcome.status.success() && outcome.stdout == expected;
        assert!(is_sound || name.starts_with("built-in"), "{name}: {outcome}");
        assert!(!outcome.stderr.contains("dropped"), "{name}: {outcome}");
        is_sound.then_some(cost)
    });
    let bare: Vec<_> = costs[0].iter().flatten().copied().collect();
    let seconds = Spread::of(bare.iter().map(|cost| cost.wall)).median();
    for ((name, _), costs) in contenders.iter().zip(costs).skip(1) {
        let row = format!("| {host} | {workload}, {seconds:.2} s | {name} |");
        let Some(costs) = costs.into_iter().collect::<Option<Vec<_>>>() else {
            println!("{row} the host failed | |");
            continue;
        };
        let wall = Spread::paired(&costs, &bare, |cost, bare| cost.wall / bare.wall);
        let cpu = Spread::paired(&costs, &bare, |cost, bare| cost.cpu / bare.cpu);
        println!("{row} {wall:.3} | {cpu:.3} |");
    }
}

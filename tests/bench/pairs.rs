//! Compares the CPU time of two commands that share one core, and so meet the same noise.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::harness::{Launch, Outcome, Process};
use crate::measure::{Spread, children_cpu};

/// The CPU time of `launch` over that of `base`. They must print the same.
pub fn ratio(launch: &Launch, base: &Launch, rounds: usize) -> Spread {
    let (cores, mut ratios) = (cores(), Vec::new());
    for batch in (0..rounds).collect::<Vec<_>>().chunks(cores.len().min(4)) {
        let start = |(&round, &core)| start_pair([launch, base], core, round);
        let pairs: Vec<_> = batch.iter().zip(&cores).map(start).collect();

        for [(cpu, outcome), (base_cpu, base)] in pairs.into_iter().map(|pair| pair.map(finish)) {
            assert_eq!(outcome.stdout, base.stdout, "{outcome}");
            ratios.push(cpu / base_cpu);
        }
    }
    Spread::of(ratios)
}

pub fn cores() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
}

/// What `start` starts stays on this core.
pub fn on_core<T>(core: usize, start: impl FnOnce() -> T) -> T {
    let (allowed, mut only) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    only.set(core);
    sched_setaffinity(None, &only).unwrap();
    let started = start();
    sched_setaffinity(None, &allowed).unwrap();
    started
}

/// Each goes first in every other round.
fn start_pair([first, second]: [&Launch; 2], core: usize, round: usize) -> [Process; 2] {
    on_core(core, || {
        if round.is_multiple_of(2) {
            return [first.spawn(), second.spawn()];
        }
        let second = second.spawn();
        [first.spawn(), second]
    })
}

fn finish(process: Process) -> (f64, Outcome) {
    let before = children_cpu();
    let outcome = process.wait();
    assert!(outcome.status.success() && !outcome.stderr.contains("dropped"), "{outcome}");
    (children_cpu() - before, outcome)
}

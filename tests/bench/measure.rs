//! Alternates runs, and sums them up.

use std::fmt;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::harness::{Host, Launch, Outcome, hosts, repository};

pub fn setting(name: &str, default: usize) -> usize {
    let parse = |text: String| text.parse().ok().filter(|&number| number > 0);
    std::env::var(name).map_or(Some(default), parse).unwrap_or_else(|| panic!("{name}: no count"))
}

pub fn rounds() -> usize {
    setting("LJTEST_BENCH_ROUNDS", 11)
}

/// A `tarantool` that has the built-in profilers.
pub fn peer() -> Option<Host> {
    std::env::var_os("LJTEST_BENCH_PEER").map(hosts::command)
}

/// A script of the repository, run between the start and the stop of a profiler with a Lua API.
pub fn under(host: &Host, profiler: &str, script: &str) -> Launch {
    let launch = host.script("tests/bench/lua/under.lua");
    launch.file("script.lua", std::fs::read(repository(script)).unwrap()).arg(profiler)
}

/// In seconds. The CPU time is that of every thread.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
}

/// The CPU time of every process that has ended, and been waited for.
pub fn children_cpu() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

pub fn timed(launch: &Launch) -> (Cost, Outcome) {
    let before = children_cpu();
    let outcome = launch.outcome();
    (Cost { wall: outcome.wall_seconds, cpu: children_cpu() - before }, outcome)
}

/// Each item's results, by round. Each round starts one item further on, so that none always
/// follows the same other.
pub fn alternate<I, T>(items: &[I], rounds: usize, run: impl Fn(&I) -> T) -> Vec<Vec<T>> {
    let mut results: Vec<_> = items.iter().map(|_| Vec::new()).collect();
    // In a fixed order, one command would always meet what another has left behind.
    let (mut order, mut random) = (Vec::from_iter(0..items.len()), fastrand::Rng::with_seed(1));
    for _ in 0..rounds {
        random.shuffle(&mut order);
        for &index in &order {
            results[index].push(run(&items[index]));
        }
    }
    results
}

/// The quartiles of some figures. A precision, as in `{:.2}`, applies to each.
#[derive(Clone, Copy)]
pub struct Spread([f64; 3]);

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures: Vec<_> = figures.into_iter().collect();
        figures.sort_by(f64::total_cmp);
        let last = (figures.len() - 1) as f64;
        Self([0.25, 0.5, 0.75].map(|share| figures[(last * share).round() as usize]))
    }

    /// Compares the runs of each round, which met the same noise.
    pub fn paired<T>(runs: &[T], base: &[T], compare: impl Fn(&T, &T) -> f64) -> Self {
        Self::of(runs.iter().zip(base).map(|(run, base)| compare(run, base)))
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|figure| figure * factor))
    }

    pub fn median(self) -> f64 {
        self.0[1]
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([low, median, high], digits) = (self.0, f.precision().unwrap_or(2));
        write!(f, "{median:.digits$} ({low:.digits$} to {high:.digits$})")
    }
}

/// Begins a Markdown table.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// The cost of a run that must succeed.
pub fn cost(launch: &Launch) -> Cost {
    let (cost, outcome) = timed(launch);
    assert!(outcome.status.success(), "{outcome}");
    cost
}

//! nginx with one worker, under wrk.

use rustix::process::Signal;

use crate::harness::nginx::Nginx;
use crate::harness::{Launch, hosts};
use crate::measure::{Spread, alternate, rounds, table};
use crate::overhead::{MODES, with};

struct Served {
    per_second: f64,
    p99_micros: f64,
}

pub fn run() {
    table("nginx against no profiler", &["profiler", "requests a second", "p99"]);
    let modes: Vec<_> = [None].into_iter().chain(MODES.map(Some)).collect();
    let results = alternate(&modes, rounds(), |mode| {
        serve(|launch| match *mode {
            Some((_, variable)) => with(launch, variable),
            None => launch.bare(),
        })
    });
    let bare = &results[0];
    let rate = Spread::of(bare.iter().map(|run| run.per_second));
    let p99 = Spread::of(bare.iter().map(|run| run.p99_micros));
    println!("| none | {rate:.0} | {p99:.0} µs |");
    for ((name, _), runs) in MODES.iter().zip(&results[1..]) {
        let rate = Spread::paired(runs, bare, |run, bare| run.per_second / bare.per_second);
        let p99 = Spread::paired(runs, bare, |run, bare| run.p99_micros / bare.p99_micros);
        println!("| {name} | {rate:.3} | {p99:.3} |");
    }
}

fn serve(adjust: impl FnOnce(Launch) -> Launch) -> Served {
    let nginx = Nginx::start(&hosts::nginx(), "tests/bench/lua/handler.lua", "", |launch| {
        adjust(launch).through(Nginx::OPEN_FOLDER)
    });
    let load = hosts::wrk().script("tests/bench/lua/load.lua").bare();
    let printed = load.args(["-t1", "-c16", "-d2s", &nginx.url()]).run().stdout;
    nginx.process.signal(Signal::QUIT);
    let outcome = nginx.process.wait();
    assert!(outcome.status.success() && !printed.contains("Non-2xx"), "{printed}{outcome}");
    let last = printed.lines().last().unwrap();
    let figures: Vec<f64> = last.split(' ').map(|word| word.parse().expect(last)).collect();
    Served { per_second: figures[0], p99_micros: figures[1] }
}

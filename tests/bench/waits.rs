//! What recording waits adds, among very many.

use crate::harness::hosts;
use crate::measure::{rounds, table};
use crate::modes::{DEFAULT, WAITS};
use crate::{pairs, server};

pub fn run() {
    table(
        "10,000 Tarantool fibers: CPU time",
        &["profiler", "against none", "against the default"],
    );
    let crowd = hosts::tarantool().script("tests/bench/lua/crowd.lua");
    for mode in [DEFAULT, WAITS] {
        let [bare, default] = [crowd.clone().bare(), crowd.clone()]
            .map(|base| pairs::ratio(&mode.apply(crowd.clone()), &base, rounds()));
        println!("| {} | {bare:.3} | {default:.3} |", mode.name);
    }
    server::many_connections();
}

//! The size of a file with every event of churn.lua, and the time to read it.

use std::path::Path;

use crate::harness::{Launch, hosts, product};
use crate::measure::{Spread, alternate, cost, peer, rounds, table, under};
use crate::overhead::CHURN;

/// Tarantool's parser is slow.
const PARSER_ROUNDS: usize = 3;

pub fn run() {
    table("Every event of churn.lua", &["what", "figure"]);
    let script = hosts::luajit().script(CHURN.0);
    let capture = script.clone().env("LJPROF_MEM_INTERVAL", "all").run().capture();
    capture.assert_complete();
    println!("| our file | {:.1} MB |", megabytes(&capture.path));
    let report = product::ljprof(&["report"]).arg(&capture.path);
    let ratio = ratio([report, script.bare()], rounds());
    println!("| `ljprof report`, against the script's own time | {ratio:.2} |");

    if let Some(peer) = peer() {
        let outcome = under(&peer, "memprof", CHURN.0).bare().run();
        let file = outcome.path("profile");
        println!("| the built-in memprof's file | {:.1} MB |", megabytes(&file));
        let theirs = peer.command().bare().args(["-e", "require('memprof')(arg)", "-"]);
        let parsers = [theirs, product::ljprof(&["memprof"])].map(|parser| parser.arg(&file));
        let ratio = self::ratio(parsers, PARSER_ROUNDS);
        println!("| Tarantool's parser, against `ljprof memprof` | {ratio:.1} |");
    }
}

fn megabytes(file: &Path) -> f64 {
    file.metadata().unwrap().len() as f64 / 1e6
}

/// The first one's time, over the second's.
fn ratio(launches: [Launch; 2], rounds: usize) -> Spread {
    let costs = alternate(&launches, rounds, cost);
    Spread::paired(&costs[0], &costs[1], |first, second| first.wall / second.wall)
}

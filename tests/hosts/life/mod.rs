//! Whatever a host does in its life, it behaves as without the preload, and its recording holds.

mod children;
mod files;
mod late;
mod neighbours;
mod programs;
mod servers;
mod vms;

use std::fs;

use crate::harness::{Capture, Host, Launch, repository};

fn source(name: &str) -> Vec<u8> {
    fs::read(repository("tests/hosts/lua/life").join(name)).expect(name)
}

/// A script of `tests/hosts/lua/life`, beside the module that they share.
fn script(host: &Host, name: &str) -> Launch {
    host.script(&format!("tests/hosts/lua/life/{name}")).file("common.lua", source("common.lua"))
}

/// Those of `names` under which a complete capture has both CPU time and memory, joined by `+`.
/// Having only one of the two is a fault.
#[track_caller]
fn work_in(capture: &Capture, names: &[&str]) -> String {
    capture.assert_complete();
    let (cpu, memory) = (capture.folded("cpu"), capture.folded("alloc-bytes"));
    let is_there = |name: &&str| {
        assert_eq!(cpu.under(name) > 0.0, memory.under(name) > 0.0, "{name}\n{cpu}\n{memory}");
        cpu.under(name) > 0.0
    };
    names.iter().copied().filter(is_there).collect::<Vec<_>>().join("+")
}

/// `work_in` for each capture, sorted.
#[track_caller]
fn work_by_file(captures: &[Capture], names: &[&str]) -> Vec<String> {
    let mut work: Vec<_> = captures.iter().map(|capture| work_in(capture, names)).collect();
    work.sort();
    work
}

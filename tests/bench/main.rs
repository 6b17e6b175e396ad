//! The benchmark. docs/performance.md says how to run it and what it found.

#![forbid(unsafe_code)]

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../hosts/harness/mod.rs"]
mod harness;

mod attach;
mod files;
mod fleet;
mod footprint;
mod instructions;
mod measure;
mod modes;
mod native;
mod overhead;
mod pairs;
mod scaling;
mod server;
mod snapshots;
mod tracing;
mod waits;

use std::process::ExitCode;

const SHOWS_COMMANDS: bool = false;

const PARTS: [(&str, fn()); 15] = [
    ("overhead", overhead::run),
    ("instructions", instructions::run),
    ("nginx", server::one_worker),
    ("reloads", server::reloads),
    ("waits", waits::run),
    ("native", native::run),
    ("snapshots", snapshots::run),
    ("attach", attach::run),
    ("tracing", tracing::run),
    ("files", files::run),
    ("fleet", fleet::run),
    ("start", footprint::start_up),
    ("pauses", footprint::pauses),
    ("memory", footprint::memory),
    ("scaling", scaling::run),
];

fn main() -> ExitCode {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = asked.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("{unknown} is not a part of the benchmark; those are {}", names.join(", "));
        return ExitCode::from(2);
    }
    println!("Each figure is a median of {} rounds, with its quartiles.", measure::rounds());
    for (name, run) in PARTS {
        if asked.is_empty() || asked.iter().any(|word| word == name) {
            run();
        }
    }
    ExitCode::SUCCESS
}

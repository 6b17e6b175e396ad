//! The `ljprof` command: one module a subcommand.
//!
//! Exit codes: 0 done, 1 failed, 2 wrong usage (given by clap).

#![forbid(unsafe_code)]

mod export;
mod input;
mod library;
mod recording_flags;
mod report;
mod run;
mod text;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A CPU and memory profiler for any program that embeds LuaJIT.
#[derive(Parser)]
#[command(name = "ljprof", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command and profile it
    Run(Box<run::Run>),
    /// Explain a capture: where the CPU time and the memory went
    Report(report::Report),
    /// Write a capture in a format that other tools read
    Export(export::Export),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(run) => run.run(),
        Command::Report(report) => report.run(),
        Command::Export(export) => export.run(),
    };
    match outcome {
        Ok(code) => code,
        // The reader, such as `head`, has all that it wants.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "ljprof: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

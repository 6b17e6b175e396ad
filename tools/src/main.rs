//! The `ljprof` command: one module a subcommand.
//!
//! Exit codes: 0 done, 1 failed, 2 wrong usage (given by clap), 3 a regression found by `diff`.

#![forbid(unsafe_code)]

mod control;
mod debug_files;
mod diagnosis;
mod diff;
mod doctor;
mod export;
mod facts;
mod flame;
mod html;
mod input;
mod library;
mod manifest;
mod manual;
mod output;
mod recording_flags;
mod report;
mod run;
mod style;
mod tarantool;
mod text;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Record a running process for a while, and report
    Record(Box<control::Record>),
    /// Start recording in a running process
    Start(Box<control::Start>),
    /// Stop recording, and print the file's path once it is complete
    Stop(control::Targets),
    /// Complete the file and print its path, while the recording goes on in another
    Rotate(control::Targets),
    /// Say whether a process is recording
    Status(control::Status),
    /// Explain a capture: where the CPU time and the memory went
    Report(report::Report),
    /// Compare two captures: what got slower or bigger
    Diff(Box<diff::Diff>),
    /// Write a capture in a format that other tools read
    Export(export::Export),
    /// Write a page with a flame graph, a timeline and the source
    Html(html::Html),
    /// Print the report of Tarantool's memprof parser
    Memprof(tarantool::Memprof),
    /// Print folded stacks, as Tarantool's sysprof parser does
    Sysprof(tarantool::Sysprof),
    /// Try a command, and say whether it can be profiled and what to fix
    Doctor(doctor::Doctor),
    /// Print a path of the library that is fit for LD_PRELOAD
    LibPath,
    #[command(hide = true)]
    WriteManual(manual::Manual),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(run) => run.run(),
        Command::Record(record) => record.run(),
        Command::Start(start) => start.run(),
        Command::Stop(targets) => targets.stop(),
        Command::Rotate(targets) => targets.rotate(),
        Command::Status(status) => status.run(),
        Command::Report(report) => report.run(),
        Command::Diff(diff) => diff.run(),
        Command::Export(export) => export.run(),
        Command::Html(html) => html.run(),
        Command::Memprof(memprof) => memprof.run(),
        Command::Sysprof(sysprof) => sysprof.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::LibPath => library::print_path(),
        Command::WriteManual(manual) => manual.write(Cli::command()),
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

/// Ends the command as clap does, for a mistake that clap cannot see.
fn wrong_usage(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

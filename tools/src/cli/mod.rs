//! The command line. Only this folder knows clap: it hands each subcommand a plain struct.

mod clock;
mod control;
mod diff;
mod doctor;
mod export;
mod heap;
mod html;
mod inputs;
mod manual;
mod push;
mod recording;
mod report;
mod run;
mod tarantool;
mod values;
mod view;

use crate::heap::Heap;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::control::{Status, Targets};
use crate::diff::Diff;
use crate::doctor::Doctor;
use crate::errors::{WrongUsage, is_closed_pipe};
use crate::export::Export;
use crate::html::Html;
use crate::report::Report;
use crate::run::Run;
use crate::tarantool::{Memprof, Sysprof};
use crate::{library, output};

/// A profiler of CPU time, memory and latency for any program that embeds LuaJIT.
#[derive(Parser)]
#[command(name = "ljprof", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command and profile it
    Run(Box<run::RunArgs>),
    /// Record a running process for a while, and report
    Record(Box<control::RecordArgs>),
    /// Watch what a running process is doing, live
    Top(Box<control::TopArgs>),
    /// Load the library into a process that was started without it
    Attach(control::AttachArgs),
    /// Start recording in a running process
    Start(Box<control::StartArgs>),
    /// Stop recording, and print the file's path once it is complete
    Stop(control::TargetArgs),
    /// Complete the file and print its path, while the recording goes on in another
    Rotate(control::TargetArgs),
    /// Say whether a process is recording
    Status(control::StatusArgs),
    /// Take a snapshot of the Lua heap of a process or a core file, to see who holds it
    Heap(heap::HeapArgs),
    /// Explain a capture: where the CPU time and the memory went
    Report(report::ReportArgs),
    /// Compare two captures: what got slower or bigger
    Diff(Box<diff::DiffArgs>),
    /// Write a capture in a format that other tools read
    Export(export::ExportArgs),
    /// Write a page with a flame graph, a timeline and the source
    Html(html::HtmlArgs),
    /// Send a folder's captures to Grafana Pyroscope
    Push(Box<push::PushArgs>),
    /// Print the report of Tarantool's memprof parser
    Memprof(tarantool::MemprofArgs),
    /// Print folded stacks, as Tarantool's sysprof parser does
    Sysprof(tarantool::SysprofArgs),
    /// Try a command, and say whether it can be profiled and what to fix
    Doctor(doctor::DoctorArgs),
    /// Print a path of the library that is fit for LD_PRELOAD
    LibPath,
    #[command(hide = true)]
    WriteManual(manual::ManualArgs),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    // The stdout of `run` is its command's.
    if !matches!(command, Command::Run(_)) {
        output::check_stdout()?;
    }
    match command {
        Command::Run(args) => Run::from(*args).run(),
        Command::Record(args) => args.run(),
        Command::Top(args) => args.run(),
        Command::Attach(args) => args.run(),
        Command::Start(args) => args.run(),
        Command::Stop(args) => Targets::from(args).stop(),
        Command::Rotate(args) => Targets::from(args).rotate(),
        Command::Status(args) => Status::from(args).run(),
        Command::Heap(args) => Heap::from(args).run(),
        Command::Report(args) => Report::from(args).run(),
        Command::Diff(args) => Diff::from(*args).run(),
        Command::Export(args) => Export::from(args).run(),
        Command::Html(args) => Html::from(args).run(),
        Command::Push(args) => args.run(),
        Command::Memprof(args) => Memprof::from(args).run(),
        Command::Sysprof(args) => Sysprof::from(args).run(),
        Command::Doctor(args) => Doctor::from(args).run(),
        Command::LibPath => library::print_path(),
        Command::WriteManual(manual) => manual.write(Cli::command()),
    }
}

pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(code) => code,
        // The reader, such as `head`, has all that it wants.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) if error.is::<WrongUsage>() => {
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{error}\n")).exit()
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "ljprof: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! The arguments of `ljprof run`.

use std::ffi::OsString;

use clap::Args;

use super::recording::{RecordingArgs, like, like_path};
use crate::run::Run;
use crate::variables::Assignment;

#[derive(Args)]
pub struct RunArgs {
    /// Fail if nothing was recorded, or if a capture is empty, incomplete or has dropped events
    #[arg(long)]
    strict: bool,

    /// The program to profile, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    recording: RecordingArgs,

    #[command(flatten)]
    process: ProcessArgs,
}

/// The choices that hold for a process's whole life.
#[derive(Args)]
#[command(next_help_heading = "Process")]
struct ProcessArgs {
    /// When to start recording: now, or manual [default: now]
    #[arg(long, value_name = "WHEN", value_parser = like("LJPROF_START"))]
    start: Option<Assignment>,

    /// The signal that toggles recording, or `none` [default: RTMIN+4]
    #[arg(long, value_parser = like("LJPROF_SIGNAL"))]
    signal: Option<Assignment>,

    /// Which descendants record: all, fork or none [default: all]
    #[arg(long, value_name = "WHICH", value_parser = like("LJPROF_CHILDREN"))]
    children: Option<Assignment>,

    /// Whether Lua code gets `misc` and ljprof's modules: on or off [default: on]
    #[arg(long, value_name = "SWITCH", value_parser = like("LJPROF_MODULES"))]
    modules: Option<Assignment>,

    /// Take one snapshot when a Lua heap passes this size, and one if it runs out of memory
    #[arg(long, value_name = "SIZE", value_parser = like("LJPROF_HEAP_ABOVE"))]
    heap_above: Option<Assignment>,
    /// How much the library says: off, warn, info or debug [default: info, but warn under `run`]
    #[arg(long, value_name = "LEVEL", value_parser = like("LJPROF_LOG"))]
    log: Option<Assignment>,

    /// Where the library says it [default: stderr]
    #[arg(long, value_name = "FILE", value_parser = like_path("LJPROF_LOG_FILE"))]
    log_file: Option<Assignment>,
}

impl From<RunArgs> for Run {
    fn from(args: RunArgs) -> Self {
        let ProcessArgs { start, signal, children, modules, heap_above, log, log_file } =
            args.process;
        let mut variables = args.recording.assignments();
        variables.extend(
            [start, signal, children, modules, heap_above, log, log_file].into_iter().flatten(),
        );
        Self { strict: args.strict, command: args.command, variables }
    }
}

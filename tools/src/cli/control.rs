//! The arguments of the commands to a running process.

use clap::{Args, value_parser};

use super::recording::RecordingArgs;
use crate::control::{Record, Start, Status, Targets};

#[derive(Args)]
pub struct TargetArgs {
    /// A process that has libljprof.so loaded
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pid: u32,

    /// Include its descendants that run LuaJIT, such as nginx's workers
    #[arg(long)]
    children: bool,
}

impl From<TargetArgs> for Targets {
    fn from(args: TargetArgs) -> Self {
        Self { pid: args.pid, children: args.children }
    }
}

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    targets: TargetArgs,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl From<StartArgs> for Start {
    fn from(args: StartArgs) -> Self {
        Self { targets: args.targets.into(), variables: args.recording.assignments() }
    }
}

#[derive(Args)]
#[command(after_help = "Without --duration, it records until Ctrl-C.")]
pub struct RecordArgs {
    #[command(flatten)]
    targets: TargetArgs,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl From<RecordArgs> for Record {
    fn from(args: RecordArgs) -> Self {
        Self { targets: args.targets.into(), variables: args.recording.assignments() }
    }
}

#[derive(Args)]
pub struct StatusArgs {
    #[command(flatten)]
    targets: TargetArgs,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl From<StatusArgs> for Status {
    fn from(args: StatusArgs) -> Self {
        Self { targets: args.targets.into(), json: args.json }
    }
}

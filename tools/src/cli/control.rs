//! The arguments of the commands to a running process.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::recording::RecordingArgs;
use super::values::parse_time;
use crate::attach::Attach;
use crate::control::{Record, Start, Status, Targets};
use crate::top::Top;

#[derive(Args)]
pub struct TargetArgs {
    /// The process's id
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
#[command(after_help = "\
It needs the right to trace the process, which then is as if it had been preloaded with
LJPROF_START=manual. The library stays until the process ends.")]
pub struct AttachArgs {
    #[command(flatten)]
    targets: TargetArgs,

    /// Have it compile its hot code anew, so that the lines in all traces are known
    #[arg(long)]
    flush_traces: bool,

    /// Attach even if its seccomp filter could kill it
    #[arg(long)]
    ignore_seccomp: bool,
}

impl AttachArgs {
    pub fn run(self) -> Result<ExitCode> {
        let attach =
            Attach { flushes_traces: self.flush_traces, ignores_seccomp: self.ignore_seccomp };
        attach.run(self.targets.pid, self.targets.children)
    }
}

/// A process that is to record.
#[derive(Args)]
struct HostArgs {
    #[command(flatten)]
    targets: TargetArgs,

    /// First load the library into it, as `ljprof attach` does
    #[arg(long)]
    attach: bool,

    /// With --attach, have it compile its hot code anew, so that the lines in all traces are known
    #[arg(long, requires = "attach")]
    flush_traces: bool,
}

impl HostArgs {
    fn run(self, command: impl FnOnce(Targets) -> Result<ExitCode>) -> Result<ExitCode> {
        let Self { targets: TargetArgs { pid, children }, attach, flush_traces } = self;
        let attach =
            attach.then_some(Attach { flushes_traces: flush_traces, ignores_seccomp: false });
        match attach.map(|it| it.run(pid, children)).transpose()? {
            // The other workers are still worth a look.
            Some(ExitCode::FAILURE) if children => {
                command(Targets { pid, children }).map(|_| ExitCode::FAILURE)
            }
            Some(ExitCode::FAILURE) => Ok(ExitCode::FAILURE),
            _ => command(Targets { pid, children }),
        }
    }
}

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    host: HostArgs,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl StartArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.host.run(|targets| Start { targets, variables: self.recording.assignments() }.run())
    }
}

#[derive(Args)]
#[command(after_help = "Without --duration, it records until Ctrl-C.")]
pub struct RecordArgs {
    #[command(flatten)]
    host: HostArgs,

    #[command(flatten)]
    recording: RecordingArgs,
}

impl RecordArgs {
    pub fn run(self) -> Result<ExitCode> {
        let variables = self.recording.assignments();
        // Only the process itself can rotate its files.
        let is_streamed =
            self.host.attach && !variables.iter().any(|it| it.variable == "LJPROF_ROTATE");
        self.host.run(|targets| Record { targets, variables, is_streamed }.run())
    }
}

#[derive(Args)]
#[command(
    after_help = "Where stdout is no terminal, it prints the tables at each interval.",
    mut_arg("out", |it| it.help("Also keep the capture, in this file or folder")),
    mut_arg("mode", |it| it.help("What to record: any of cpu, mem and wait with commas between them [default: cpu,mem,wait]")),
    mut_arg("rotate", |it| it.hide(true)),
    mut_arg("max_disk", |it| it.hide(true)),
    mut_arg("keep", |it| it.hide(true)),
    mut_arg("max_folder", |it| it.hide(true))
)]
pub struct TopArgs {
    #[command(flatten)]
    host: HostArgs,

    /// Show the values of this label, such as procedure or uri, in place of functions
    #[arg(long, value_name = "KEY")]
    group_by: Option<String>,

    /// The time between two pictures
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = span)]
    interval: Duration,

    /// The time that each covers
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = span)]
    window: Duration,

    /// End after so many
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,

    /// Rows in each table that is printed
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    recording: RecordingArgs,
}

fn span(text: &str) -> Result<Duration, String> {
    Some(parse_time(text)?).filter(|it| !it.is_zero()).ok_or("expected a time above zero".into())
}

impl TopArgs {
    pub fn run(self) -> Result<ExitCode> {
        let Self { host, group_by, interval, window, count, top: rows, recording } = self;
        let (variables, group_by) =
            (recording.assignments(), group_by.map(|key| key.trim().as_bytes().into()));
        host.run(|targets| {
            Top { targets, variables, group_by, interval, window, count, rows }.run()
        })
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

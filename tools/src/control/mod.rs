//! `ljprof start`, `stop`, `rotate`, `status` and `record`: commands to a running process.
//!
//! Only paths and statuses go to stdout, so that `ljprof report $(ljprof stop PID)` works.

pub mod channel;
pub mod process;
mod record;
mod status;

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use ljprof_core::control::{Recording, Request, Response};

use self::process::Process;
pub use self::record::Record;
pub use self::status::Status;
use crate::recording_flags::RecordingFlags;
use crate::text::{plain, plain_path};

#[derive(Args)]
pub struct Targets {
    /// A process that has libljprof.so loaded
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pid: u32,

    /// Include its descendants that run LuaJIT, such as nginx's workers
    #[arg(long)]
    children: bool,
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    targets: Targets,

    #[command(flatten)]
    recording: RecordingFlags,
}

impl Start {
    pub fn run(self) -> Result<ExitCode> {
        let variables = variables(&self.recording);
        let remark =
            if variables.is_empty() { "" } else { "; stop it first for the flags to apply" };
        self.targets.ask(&Request::Start(variables), |pid, response| {
            match response {
                Response::Done(recording) => {
                    say(format_args!("process {pid} is recording{}", to_file(pid, &recording)))
                }
                Response::Running(recording) => say(format_args!(
                    "process {pid} is already recording{}{remark}",
                    to_file(pid, &recording)
                )),
                _ => bail!("it is exiting, or another command has just stopped it"),
            }
            Ok(())
        })
    }
}

impl Targets {
    pub fn stop(self) -> Result<ExitCode> {
        self.ask(&Request::Stop, |pid, response| match response {
            Response::Done(recording) => print_path(pid, &recording),
            other => {
                say(format_args!("process {pid} {}", status::describe(pid, &other)));
                Ok(())
            }
        })
    }

    pub fn rotate(self) -> Result<ExitCode> {
        self.ask(&Request::Rotate, |pid, response| match response {
            Response::Done(recording) => print_path(pid, &recording),
            other => bail!("it {}", status::describe(pid, &other)),
        })
    }

    /// Asks each target in turn. One that fails does not keep the others from being asked.
    fn ask(
        &self,
        request: &Request,
        mut hear: impl FnMut(u32, Response) -> Result<()>,
    ) -> Result<ExitCode> {
        let mut code = ExitCode::SUCCESS;
        let mut ask = |pid| {
            let outcome = channel::ask(pid, request).and_then(|response| hear(pid, response));
            // Workers come and go.
            let has_left = || pid != self.pid && Process::find(pid).is_err();
            match outcome {
                Err(error) if !crate::is_closed_pipe(&error) && !has_left() => {
                    say(format_args!("process {pid}: {error:#}"));
                    code = ExitCode::FAILURE;
                }
                _ => {}
            }
        };
        let is_profiled = |&pid: &u32| Process::find(pid).is_ok_and(|it| it.has_our_threads());
        let descendants = || process::descendants(self.pid).into_iter().filter(is_profiled);
        // A supervisor or a wrapper script has no VM itself.
        if !self.children || is_profiled(&self.pid) || descendants().next().is_none() {
            ask(self.pid);
        }
        // Listed only now: a child that is forked from here on takes after its parent.
        if self.children {
            descendants().for_each(ask);
        }
        Ok(code)
    }
}

fn variables(flags: &RecordingFlags) -> Vec<(String, std::ffi::OsString)> {
    flags.assignments().map(|flag| (flag.variable.into(), flag.value.clone())).collect()
}

/// The recording's file, as we can open it.
fn file(pid: u32, recording: &Recording) -> Option<PathBuf> {
    let path = recording.path.as_ref()?;
    Some(Process::find(pid).map_or_else(|_| path.clone(), |process| process.reachable(path)))
}

fn to_file(pid: u32, recording: &Recording) -> String {
    file(pid, recording)
        .map_or(", with no file yet".into(), |at| format!(" to {}", plain_path(&at)))
}

fn print_path(pid: u32, recording: &Recording) -> Result<()> {
    let Some(path) = file(pid, recording) else {
        say(format_args!("process {pid} has run no Lua, and has written no file"));
        return Ok(());
    };
    let bytes = path.as_os_str().as_bytes();
    // A script needs the very bytes, and a terminal must not be sent them.
    let line = if io::IsTerminal::is_terminal(&io::stdout()) {
        plain(bytes).into()
    } else {
        bytes.to_vec()
    };
    io::stdout().write_all(&[&line[..], b"\n"].concat()).context("cannot write to stdout")
}

fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "ljprof: {message}");
}

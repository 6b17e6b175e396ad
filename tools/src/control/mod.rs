//! `ljprof start`, `stop`, `rotate`, `status` and `record`: commands to a running process.
//!
//! Only paths and statuses go to stdout, so that `ljprof report $(ljprof stop PID)` works.

pub mod channel;
mod describe;
pub mod process;
mod record;
mod status;
pub mod stream;
mod targets;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use ljprof_core::control::{Recording, Request, Response};

pub use self::describe::say;
use self::describe::{describe, file, to_file};
pub use self::record::Record;
pub use self::status::Status;
pub use self::targets::Targets;
use crate::text::plain;
use crate::variables::{Assignment, as_pairs};

pub struct Start {
    pub targets: Targets,
    pub variables: Vec<Assignment>,
}

impl Start {
    pub fn run(self) -> Result<ExitCode> {
        let variables = as_pairs(&self.variables);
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
                say(format_args!("process {pid} {}", describe(pid, &other)));
                Ok(())
            }
        })
    }

    pub fn rotate(self) -> Result<ExitCode> {
        self.ask(&Request::Rotate, |pid, response| match response {
            Response::Done(recording) => print_path(pid, &recording),
            other => bail!("it {}", describe(pid, &other)),
        })
    }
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

//! The processes that a command is sent to.

use std::process::ExitCode;

use anyhow::Result;
use ljprof_core::control::{Request, Response};

use super::channel;
use super::describe::say;
use super::process::{self, Process};
use crate::errors::is_closed_pipe;

pub struct Targets {
    pub pid: u32,
    pub children: bool,
}

impl Targets {
    /// Asks each target in turn.
    pub(super) fn ask(
        &self,
        request: &Request,
        mut hear: impl FnMut(u32, Response) -> Result<()>,
    ) -> Result<ExitCode> {
        self.each(|pid| channel::ask(pid, request).and_then(|response| hear(pid, response)))
    }

    /// One that fails does not keep the others from their turn.
    pub fn each(&self, mut visit: impl FnMut(u32) -> Result<()>) -> Result<ExitCode> {
        let mut code = ExitCode::SUCCESS;
        let mut ask = |pid| {
            let outcome = visit(pid);
            // Workers come and go.
            let has_left = || pid != self.pid && Process::find(pid).is_err();
            match outcome {
                Err(error) if !is_closed_pipe(&error) && !has_left() => {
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

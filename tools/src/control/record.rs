//! `ljprof record`: starts a recording, waits, stops it and reports.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use libc::{SIGHUP, SIGINT, SIGTERM};
use ljprof_core::control::{Recording, Request, Response};

use super::describe::{describe, file, say, to_file};
use super::process::Process;
use super::{Targets, channel};
use crate::errors::is_closed_pipe;
use crate::report::Report;
use crate::sys;
use crate::text::plain_path;
use crate::variables::{Assignment, as_pairs};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How often we ask whether a recording has ended by itself.
const CHECK: Duration = Duration::from_secs(1);

pub struct Record {
    pub targets: Targets,
    pub variables: Vec<Assignment>,
}

/// A recording that we have started.
struct Started {
    pid: u32,
    recording: Recording,
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        sys::raise_priority();
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // A second signal does not wait for the report.
            signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        // The process keeps the time itself, so that it stops even if we are killed.
        let mut settings =
            ["LJPROF_DURATION", "LJPROF_ROTATE"].map(|name| (name.into(), "none".into())).to_vec();
        settings.extend(as_pairs(&self.variables));
        let mut all = Vec::new();
        let mut code = self.targets.ask(&Request::Start(settings), |pid, response| {
            let Response::Done(recording) = response else {
                let state = describe(pid, &response);
                bail!("it {state}; use `ljprof rotate` to look, or `ljprof stop` first");
            };
            say(format_args!("process {pid} is recording{}", to_file(pid, &recording)));
            all.push(Started { pid, recording });
            Ok(())
        })?;
        wait(&all, &interrupted);

        let mut files = Vec::new();
        for started in &all {
            match started.finish() {
                Ok(file) => files.push(file),
                Err(error) => {
                    say(format_args!("process {}: {error:#}", started.pid));
                    code = ExitCode::FAILURE;
                }
            }
        }
        if !files.is_empty() {
            let reported = Report::overview(files.clone()).run();
            files.iter().for_each(|file| say(format_args!("wrote {}", plain_path(file))));
            match reported {
                Err(error) if !is_closed_pipe(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(code)
    }
}

fn wait(all: &[Started], interrupted: &AtomicBool) {
    let Some(first) = all.first() else { return };
    say("press Ctrl-C to stop and report");
    let (began, mut checked) = (Instant::now(), Instant::now());
    let is_due = || first.recording.duration.is_some_and(|duration| began.elapsed() >= duration);
    while !interrupted.load(SeqCst) && !is_due() {
        std::thread::sleep(POLL_INTERVAL);
        if checked.elapsed() >= CHECK {
            if !all.iter().any(Started::is_running) {
                return;
            }
            checked = Instant::now();
        }
    }
}

impl Started {
    fn is_running(&self) -> bool {
        let status = channel::ask(self.pid, &Request::Status);
        matches!(status, Ok(Response::Running(now)) if now.id == self.recording.id)
    }

    /// Gives the last file, once it is as complete as it will be.
    fn finish(&self) -> Result<PathBuf> {
        let response = channel::ask(self.pid, &Request::Status).and_then(|status| match status {
            // Someone else's recording is not ours to stop.
            Response::Running(now) if now.id != self.recording.id => Ok(Response::Idle),
            _ => channel::ask(self.pid, &Request::Stop),
        });
        let last = match response {
            Ok(Response::Done(last) | Response::Stopped(last)) if last.id == self.recording.id => {
                last
            }
            Ok(failed @ Response::Failed(_)) => bail!("it {}", describe(self.pid, &failed)),
            Err(error) if Process::find(self.pid).is_ok() => return Err(error),
            _ => self.recording.clone(),
        };
        file(self.pid, &last).context("it has written no file")
    }
}

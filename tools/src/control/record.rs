//! `ljprof record`: starts a recording, waits, stops it and reports.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use libc::{SIGHUP, SIGINT, SIGTERM};
use ljprof_core::control::{Recording, Request, Response};

use super::describe::{describe, file, say, to_file};
use super::process::Process;
use super::stream::Stream;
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
    /// Whether we write the files, as for a process that was never given a folder for them.
    pub is_streamed: bool,
}

/// A recording beside the process's own, and the thread that writes its file.
struct Streamed {
    stream: Stream,
    writer: JoinHandle<io::Result<u64>>,
}

/// The process's own recording, which we have started.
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
        let (mut all, mut streams) = (Vec::new(), Vec::new());
        let mut code = self.targets.each(|pid| {
            let own =
                (!self.is_streamed).then(|| channel::ask(pid, &Request::Start(settings.clone())));
            if let Some(Response::Done(recording)) = own.transpose()? {
                say(format_args!("process {pid} is recording{}", to_file(pid, &recording)));
                all.push(Started { pid, recording });
            } else {
                let (stream, mut capture) = Stream::start(pid, &[], &self.variables, true)?;
                stream.path.iter().for_each(|path| {
                    say(format_args!("process {pid} is recording to {}", plain_path(path)))
                });
                streams.push(Streamed {
                    stream,
                    writer: std::thread::spawn(move || io::copy(&mut capture, &mut io::sink())),
                });
            }
            Ok(())
        })?;
        wait(&all, &streams, &interrupted);
        streams.iter().for_each(|it| it.stream.stop());

        let mut files = Vec::new();
        let streamed = streams.into_iter().map(|it| (it.stream.pid, it.finish()));
        for (pid, outcome) in all.iter().map(|it| (it.pid, it.finish())).chain(streamed) {
            match outcome {
                Ok(file) => files.push(file),
                Err(error) => {
                    say(format_args!("process {pid}: {error:#}"));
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

fn wait(all: &[Started], streams: &[Streamed], interrupted: &AtomicBool) {
    if all.is_empty() && streams.is_empty() {
        return;
    }
    say("press Ctrl-C to stop and report");
    let (began, mut checked) = (Instant::now(), Instant::now());
    let duration = all.first().and_then(|first| first.recording.duration);
    let mut are_running = !all.is_empty();
    while !interrupted.load(SeqCst) && duration.is_none_or(|duration| began.elapsed() < duration) {
        if !are_running && streams.iter().all(|it| it.writer.is_finished()) {
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
        if checked.elapsed() >= CHECK {
            (are_running, checked) = (all.iter().any(Started::is_running), Instant::now());
        }
    }
}

impl Streamed {
    fn finish(self) -> Result<PathBuf> {
        let path = self.stream.path.context("it has written no file")?;
        let written = self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        written.with_context(|| plain_path(&path)).map(|_| path)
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

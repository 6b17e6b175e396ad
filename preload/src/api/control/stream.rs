//! A recording whose capture goes to a client, for as long as that listens. Runs on its thread.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use ljprof_core::control::Response;

use super::answer;
use super::socket::Socket;
use crate::pipeline::sinks::{Destination, Failure};
use crate::pipeline::{self, Plan, Refusal};

const NAMES: [&str; 4] = ["Stream 1", "Stream 2", "Stream 3", "Stream 4"];

/// How soon it ends after the client has asked for that.
const LOOK_EVERY: Duration = Duration::from_millis(25);

/// The writer's thread has descriptors of its own, so the chunks come back to this one.
struct Relay(Sender<Vec<u8>>);

impl Destination for Relay {
    fn open(&mut self) -> Result<PathBuf, Failure> {
        Ok(PathBuf::new())
    }

    fn write(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        self.0
            .send(chunk.into())
            .map_err(|_| Failure { message: "the client has left".into(), errno: libc::EPIPE })
    }

    /// It returns once the last chunk has been sent, since the process may be exiting.
    fn close(&mut self) -> Result<(), Failure> {
        self.write(&[])
    }
}

/// `is_over` once our threads are to end.
pub fn serve(
    mut client: &Socket,
    variables: &[(String, OsString)],
    is_over: impl Fn() -> bool,
) -> Result<(), String> {
    let pipeline = pipeline::current().ok_or("ljprof is off in this process")?;
    let options = ljprof_core::settings::Options { rotate: None, ..answer::options(variables)? };
    let start = |name| {
        let (relay, chunks) = bounded(0);
        let plan = Plan {
            destination: Box::new(Relay(relay)),
            ..pipeline.capture_plan(name, options.clone())
        };
        match pipeline.start(plan) {
            Ok(summary) => Some(Ok((name, summary, chunks))),
            Err(Refusal::Failed(failure)) => Some(Err(failure.message)),
            Err(_) => None,
        }
    };
    let (name, summary, chunks) =
        NAMES.into_iter().find_map(start).ok_or("four other commands are recording it")??;
    client.send(&Response::Done(answer::recording(summary)).encode());
    let mut is_stopping = false;
    while !is_over() {
        match chunks.recv_timeout(LOOK_EVERY) {
            Ok(chunk) if client.write_all(&chunk).is_err() => break,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            _ => {}
        }
        if !is_stopping && client.is_readable() {
            is_stopping = true;
            pipeline.abandon(name);
        }
    }
    if !is_stopping {
        pipeline.abandon(name);
    }
    Ok(())
}

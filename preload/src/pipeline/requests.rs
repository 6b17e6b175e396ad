//! Starts, stops and asks after recordings, from any thread but the pipeline's. Each call waits.

use std::time::Duration;

use ljprof_core::settings::Options;

use super::capture;
use super::handle::{PIPELINE, Pipeline};
use super::message::{Message, Request};
use super::plan::Plan;
use super::recording::Terms;
use super::status::{Answer, Refusal};
use crate::sys::{guard, process};

/// Only a disk that has hung takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// The pipeline, unless this is a process that has none of our threads. Signal-safe.
pub fn current() -> Option<&'static Pipeline> {
    PIPELINE.get().filter(|pipeline| pipeline.is_running() && process::is_current())
}

/// As `current`, for a caller that wants a reason.
pub fn running() -> Result<&'static Pipeline, Refusal> {
    current().ok_or_else(Refusal::off)
}

impl Pipeline {
    /// The process's own recording.
    pub fn process_plan(&self, options: Options) -> Plan {
        capture::process_plan(options, &self.ledger)
    }

    /// A capture of the whole process, for a caller that will stop it.
    pub fn capture_plan(&self, name: &'static str, options: Options) -> Plan {
        capture::plan(Terms::new(name, options, None), &self.ledger)
    }

    /// Returns when the file is open and the hooks are set.
    pub fn start(&self, plan: Plan) -> Answer {
        self.request(Request::Start(Box::new(plan)))
    }

    /// Returns when the file is complete.
    pub fn stop(&self, name: &'static str) -> Answer {
        self.request(Request::Stop(name))
    }

    /// As `stop`, with no wait.
    pub fn abandon(&self, name: &'static str) {
        self.ask(Duration::ZERO, |reply| Message::Request(Request::Stop(name), reply));
    }

    /// Returns when the file is complete, and gives its path. The recording goes on in another.
    pub fn rotate(&self, name: &'static str) -> Answer {
        self.request(Request::Rotate(name))
    }

    /// Counts every event so far.
    pub fn status(&self, name: &'static str) -> Answer {
        self.request(Request::Status(name))
    }

    /// How the last recording of this name ended: `Running` while it still waits for the disk, and
    /// `Idle` if there has been none.
    pub fn previous(&self, name: &'static str) -> Answer {
        self.request(Request::Previous(name))
    }

    fn request(&self, request: Request) -> Answer {
        self.ask(PATIENCE, |reply| Message::Request(request, reply)).unwrap_or_else(|| {
            let is_up = self.is_running() && !guard::has_failed();
            Err(if is_up { Refusal::failed("the disk does not answer") } else { Refusal::off() })
        })
    }
}

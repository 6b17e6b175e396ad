//! Starts, stops and asks after recordings, from any thread but the collector's. Each call waits.

use std::path::PathBuf;
use std::time::Duration;

use ljprof_core::settings::Options;

use super::recording::Counts;
use super::{Message, Owner, Plan, ask};
use crate::output::Failure;

/// Only a disk that has hung takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Request {
    Start(Plan),
    Stop(Owner),
    Rotate(Owner),
    Status(Owner),
    Previous,
}

/// A recording so far.
#[derive(Clone, Debug)]
pub struct Summary {
    pub number: u64,
    /// The newest file; empty while a forked child has yet to run Lua.
    pub path: PathBuf,
    pub options: Options,
    pub elapsed: Duration,
    pub recorded: Counts,
    pub dropped: Counts,
}

#[derive(Clone, Debug)]
pub enum Refusal {
    Running,
    Idle,
    Failed(Failure),
}

pub type Answer = Result<Summary, Refusal>;

fn request(request: Request) -> Answer {
    ask(PATIENCE, |reply| Message::Request(request, reply)).unwrap_or_else(|| {
        let is_up = super::is_running() && !crate::guard::has_failed();
        let message =
            if is_up { "the disk does not answer" } else { "ljprof is off in this process" };
        Err(Refusal::Failed(Failure { message: message.into(), errno: libc::EIO }))
    })
}

/// Returns when the file is open and the hooks are set.
pub fn start(plan: Plan) -> Answer {
    request(Request::Start(plan))
}

/// Returns when the file is complete.
pub fn stop(owner: Owner) -> Answer {
    request(Request::Stop(owner))
}

/// Returns when the file is complete, and gives its path. The recording goes on in another.
pub fn rotate(owner: Owner) -> Answer {
    request(Request::Rotate(owner))
}

/// Counts every event so far.
pub fn status(owner: Owner) -> Answer {
    request(Request::Status(owner))
}

/// How the process's own last recording ended: `Running` while it still waits for the disk, and
/// `Idle` if there has been none.
pub fn previous() -> Answer {
    request(Request::Previous)
}

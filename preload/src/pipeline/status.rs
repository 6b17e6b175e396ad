//! What is said of a recording to whoever asks.

use std::path::PathBuf;
use std::time::Duration;

use ljprof_core::budget::{Budget, Cost, Rates};
use ljprof_core::settings::Options;

use super::recording::Counts;
use super::sinks::Failure;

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
    /// With the rates that it allows now, and the cost so far.
    pub budget: Option<(Budget, Rates, Cost)>,
}

#[derive(Clone, Debug)]
pub enum Refusal {
    Running,
    Idle,
    Failed(Failure),
}

pub type Answer = Result<Summary, Refusal>;

impl Refusal {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Failure { message: message.into(), errno: libc::EIO })
    }

    pub fn off() -> Self {
        Self::failed("ljprof is off in this process")
    }
}

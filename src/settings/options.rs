//! The choices that can differ from one recording to the next.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::{OutPattern, values};
use crate::budget::Budget;
use crate::event::Interval;

#[derive(Clone, Debug)]
pub struct Options {
    pub cpu: bool,
    pub memory: bool,
    pub waits: bool,
    /// Whether `malloc` and Tarantool's tuples are sampled, at `interval` too.
    pub native: bool,
    /// CPU samples a second.
    pub hz: u32,
    pub interval: Interval,
    /// As it was given; see [`Self::budget_in_force`].
    pub budget: Option<Budget>,
    pub out: OutPattern,
    /// Stop after this long.
    pub duration: Option<Duration>,
    /// Begin a new file this often.
    pub rotate: Option<Duration>,
    /// The bytes of disk that one process may use; `u64::MAX` for no limit.
    pub max_disk: u64,
    /// The age past which a finished capture in the folder is deleted, whoever wrote it.
    pub keep: Option<Duration>,
    /// As `max_disk`, for all the captures in the folder.
    pub max_folder: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cpu: true,
            memory: true,
            waits: false,
            native: false,
            // A prime, so that sampling does not fall into step with the host's own timers.
            hz: 997,
            interval: Interval::Mean(32 << 10),
            budget: None,
            out: OutPattern::in_folder(&std::env::current_dir().unwrap_or_else(|_| "/".into())),
            duration: None,
            rotate: None,
            max_disk: 1 << 30,
            keep: None,
            max_folder: u64::MAX,
        }
    }
}

impl Options {
    pub fn has_heap(&self) -> bool {
        self.memory || self.native
    }

    /// The tighter of the two limits on disk, and its variable.
    pub fn disk_limit(&self) -> (u64, &'static str) {
        (self.max_disk, "LJPROF_MAX_DISK").min((self.max_folder, "LJPROF_MAX_FOLDER"))
    }

    /// Whoever asks for every allocation wants exact figures, at a cost that no rate can lower.
    pub fn budget_in_force(&self) -> Option<Budget> {
        self.budget.filter(|_| !(self.has_heap() && self.interval == Interval::All))
    }

    /// Applies one option, or says what is accepted and changes nothing.
    /// A relative path is resolved against `directory`.
    pub fn set(&mut self, key: &str, value: &OsStr, directory: &Path) -> Result<(), String> {
        match key {
            "mode" => {
                values::Mode {
                    cpu: self.cpu,
                    memory: self.memory,
                    waits: self.waits,
                    native: self.native,
                } = values::mode(value)?;
            }
            "out" => self.out = OutPattern::parse(value, directory)?,
            "hz" => self.hz = values::hz(value)?,
            "mem_interval" => self.interval = values::interval(value)?,
            "budget" => self.budget = values::budget(value)?,
            "duration" => self.duration = values::duration(value)?,
            "rotate" => self.rotate = values::duration(value)?,
            "max_disk" => self.max_disk = values::disk_limit(value)?,
            "keep" => self.keep = values::duration(value)?,
            "max_folder" => self.max_folder = values::disk_limit(value)?,
            _ => {
                let keys = "mode, out, hz, mem_interval, budget, duration, rotate, max_disk, keep or max_folder";
                return Err(format!("no such option; expected {keys}"));
            }
        }
        Ok(())
    }
}

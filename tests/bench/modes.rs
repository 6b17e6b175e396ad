//! The ways to run ljprof that the benchmark compares.

use crate::harness::Launch;

#[derive(Clone, Copy)]
pub struct Mode {
    pub name: &'static str,
    variable: Option<(&'static str, &'static str)>,
}

pub const IDLE: Mode = Mode { name: "idle", variable: Some(("LJPROF_START", "manual")) };
pub const BUDGET: Mode = Mode { name: "1% budget", variable: Some(("LJPROF_BUDGET", "1%")) };
pub const CPU: Mode = Mode { name: "CPU", variable: Some(("LJPROF", "cpu")) };
pub const MEMORY: Mode = Mode { name: "memory", variable: Some(("LJPROF", "mem")) };
pub const DEFAULT: Mode = Mode { name: "default", variable: None };
pub const WAITS: Mode = Mode { name: "with waits", variable: Some(("LJPROF", "cpu,mem,wait")) };
pub const EVERY_EVENT: Mode =
    Mode { name: "every event", variable: Some(("LJPROF_MEM_INTERVAL", "all")) };

impl Mode {
    pub fn apply(self, launch: Launch) -> Launch {
        self.variable.into_iter().fold(launch, |launch, (name, value)| launch.env(name, value))
    }
}

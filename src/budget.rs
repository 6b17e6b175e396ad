//! A limit on what sampling may cost, and how a recording has fared under it.

use std::fmt;

/// Under a budget, the recorder can leave events unread for this long.
pub const LONGEST_LAG_NANOS: u64 = 400_000_000;

/// A share of the process's CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Budget {
    pub millionths: u32,
}

impl Budget {
    pub fn share(self) -> f64 {
        f64::from(self.millionths) / 1e6
    }

    pub fn covers(self, cost: Cost) -> bool {
        cost.nanos as f64 <= self.share() * cost.process_nanos as f64
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}%", f64::from(self.millionths) / 1e4)
    }
}

/// What sampling has cost, and the process's CPU time, which includes that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub nanos: u64,
    pub process_nanos: u64,
}

impl Cost {
    pub fn plus(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            process_nanos: self.process_nanos.saturating_add(other.process_nanos),
        }
    }
}

/// The rates that a budget allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    pub cpu_hz: u32,
    /// How often the memory interval that was asked for has been doubled.
    pub doublings: u8,
}

//! What ran as compiled code, what did not, and why not.

mod aborts;
mod definition;
mod time;

use ljprof_core::analysis::{Profile, Recording};

pub use self::aborts::{Abort, explaining};
pub use self::time::{FunctionTime, Split, TraceTime};

pub struct Jit<'a> {
    pub recording: &'a Recording,
    /// All of the CPU time, Lua or not.
    pub total: Split,
    /// Each of these is sorted, with what matters most first.
    pub functions: Vec<FunctionTime>,
    pub traces: Vec<TraceTime>,
    pub aborts: Vec<Abort>,
}

impl<'a> Jit<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (total, functions, traces) = time::divide(profile);
        Self {
            recording: &profile.recording,
            total,
            functions,
            traces,
            aborts: aborts::by_line(profile),
        }
    }
}

//! `ljprof report --jit`: what ran as compiled code, what did not, and why not.

mod aborts;
pub mod json;
pub mod screen;
mod time;

use ljprof_core::analysis::{Profile, Recording};
use ljprof_core::event::{Function, Text};

use self::aborts::Abort;
use self::time::{FunctionTime, Split, TraceTime};

pub struct Jit<'a> {
    recording: &'a Recording,
    /// All of the CPU time, Lua or not.
    total: Split,
    /// Each of these is sorted, with what matters most first.
    functions: Vec<FunctionTime>,
    traces: Vec<TraceTime>,
    aborts: Vec<Abort>,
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

/// Tells Lua functions apart by where they are defined. Names will not do: a sample can name a
/// function after the variable that was called, and an abort cannot.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Definition {
    chunk: Text,
    line: u32,
    /// Stripped code has no lines, so there the name is all that there is.
    name: Option<Text>,
}

impl Definition {
    fn of(function: &Function) -> Option<Self> {
        let Function::Lua { name, chunk, line } = function else { return None };
        Some(Self { chunk: chunk.clone(), line: *line, name: (*line == 0).then(|| name.clone()) })
    }
}

//! A warning, and the words of those that several commands give.

use std::io::Write;

use ljprof_core::source::ReadError;
use serde::Serialize;

use crate::style::WARNING;
use crate::text::counted;

pub const ENDED_EARLY: &str =
    "the recording ended early: its process is still running or was killed, or its end was lost";

#[derive(Clone, Serialize)]
pub struct Warning {
    pub code: Code,
    pub message: String,
    /// The file that it is about, when it is not about all that were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Cut,
    EndedEarly,
    NoSamples,
    DroppedSamples,
    NoMemoryEvents,
    DroppedMemoryEvents,
    BeganLate,
    NoCollection,
    OutOfMemory,
    UnknownStacks,
    FoldedStacks,
    SysprofFile,
    MemprofFile,
    Skipped,
    SettingsDiffer,
    Overlap,
    OtherBuild,
    Gap,
}

pub fn print_warning(name: &str, message: &str) {
    let _ = writeln!(anstream::stderr(), "ljprof: {WARNING}warning:{WARNING:#} {name}: {message}");
}

pub fn cut_message(offset: u64) -> String {
    format!("{}; this is what it holds before the cut", ReadError::Cut { offset })
}

pub fn dropped_memory_message(count: u64) -> String {
    let dropped = counted(count, "memory event");
    format!("{dropped} dropped: allocations are missing, and freed blocks can show as live")
}

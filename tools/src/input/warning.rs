//! A warning, and the words of those that several commands give.

use std::io::Write;

use ljprof_core::analysis::Recording;
use ljprof_core::source::ReadError;
use serde::Serialize;

use crate::style::WARNING;
use crate::text::{counted, plain, time};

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
    UnsampledThreads,
    NoMemoryEvents,
    DroppedMemoryEvents,
    BeganLate,
    NoCollection,
    OutOfMemory,
    UnknownStacks,
    FoldedStacks,
    OverBudget,
    CoarsePeak,
    SysprofFile,
    MemprofFile,
    Skipped,
    SettingsDiffer,
    Overlap,
    OtherBuild,
    Gap,
    NoWaits,
    NotRecorded,
    UnsettledHeap,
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

pub const UNSAMPLED_REMEDY: &str = "do not block SIGPROF by a raw system call, or with one of the \
    host's own pending, and preload the library rather than load it later";

/// Names the threads that ran Lua and got no ticks, if there were any.
pub fn unsampled_message<'a>(
    recordings: impl IntoIterator<Item = &'a Recording>,
) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let threads = recordings.into_iter().flat_map(|recording| &recording.threads);
    let mut silent: Vec<_> = threads.filter(|(_, thread)| thread.unsampled_nanos > 0).collect();
    silent.sort_by_key(|(_, thread)| std::cmp::Reverse(thread.unsampled_nanos));
    let named = silent.iter().take(MOST_NAMED).map(|(key, thread)| {
        format!("{} of thread {} ({})", time(thread.unsampled_nanos), key.id, plain(&thread.name))
    });
    let mut named: Vec<_> = named.collect();
    if silent.len() > MOST_NAMED {
        named.push(format!("and {}", counted((silent.len() - MOST_NAMED) as u64, "more thread")));
    }
    (!named.is_empty()).then(|| {
        format!(
            "SIGPROF did not reach threads that run Lua, so no samples cover {}",
            named.join(", ")
        )
    })
}

//! The one profile model, from which every report is drawn. Offline.
//!
//! Building it takes memory for each live block and, up to a limit, each distinct stack, and none
//! for an event.

mod account;
mod builder;
mod growth;
mod heap;
mod heaps;
mod holders;
mod jit;
mod labelling;
mod latency;
mod lengths;
mod limits;
mod metric;
pub mod observer;
mod peak;
mod profile;
mod recording;
mod selection;
mod spending;
#[cfg(test)]
mod tests;
mod tree;
mod waits;

pub use builder::ProfileBuilder;
pub use growth::{Growth, Trend};
pub use holders::{Amount, Graph, Holder, Holdings};
pub use jit::Compiler;
pub use latency::{Latency, StallAt, Urgency, WaitPlace, Waits};
pub use lengths::Lengths;
pub use metric::{Blocks, Estimate, Metric, Unit, Weights};
pub use observer::Observer;
pub use profile::{Profile, Share, TraceAbort, TraceBarrier};
pub use recording::{
    CpuTime, File, Process, Recording, Refusals, Sizes, Thread, ThreadKey, Usage, Vm, VmKey,
};
pub use selection::Selection;
pub use spending::{Spending, Spread};

//! From raw records to files: rings, then names, then recordings, then sinks. Knows no hook.
//!
//! One thread drains the rings, names and numbers the stacks, encodes each recording's events, and
//! hands the chunks to that recording's writer thread. Others reach it through [`Pipeline`].

mod aborts;
mod budget;
mod bypass;
mod capture;
pub mod coverage;
mod flush;
mod gc_cycles;
mod handle;
mod inputs;
mod launch;
mod loads;
mod message;
mod native_feed;
mod plan;
mod progress;
pub mod recording;
pub mod records;
mod requests;
mod rest;
pub mod sinks;
mod source;
mod spans;
mod status;
mod stopwatch;
#[cfg(test)]
mod tests;
mod worker;

pub use self::capture::PROCESS_RECORDING;
pub use self::handle::{PIPELINE, Pipeline};
pub use self::launch::{Companion, Launch, Threads};
pub use self::loads::note_load;
pub use self::plan::Plan;
pub use self::recording::describe_process;
pub use self::requests::{current, running};
pub use self::source::{
    Activity, Demand, HEARTBEAT, JitGauge, NativeControl, News, Sampling, TaskControl,
    ThreadControl, ThreadSource, Unsampled, VmControl, VmSource,
};
pub use self::status::{Answer, Refusal, Summary};
pub use self::stopwatch::Stopwatch;

//! Tarantool's memprof and sysprof, behind both their Lua and their C faces.
//!
//! Each is one more recording, with a subscriber and a sink of its own. A process has one of each
//! at most, which belongs to one VM.

mod c_api;
mod formats;
mod native;
mod profilers;
mod sink;
mod subscribers;
mod ticks;

pub use self::profilers::{
    Error, PROFILERS, Profilers, Samples, counters, on_close, start_memprof, start_sysprof,
    stop_memprof, stop_sysprof,
};
pub use self::ticks::STATES;

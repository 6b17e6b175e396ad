//! The parts of ljprof that need no access to a live process.
//!
//! This crate serves `libljprof.so` and the `ljprof` command alone. It is not published, and
//! none of its items is a stable interface.

#![forbid(unsafe_code)]
#![doc(hidden)]

pub mod analysis;
pub mod arch;
pub mod attach;
pub mod blocks;
pub mod budget;
pub mod control;
pub mod dynamic;
pub mod event;
pub mod format;
pub mod generations;
pub mod jit;
pub mod labels;
pub mod latency;
mod leb128;
pub mod luajit;
pub mod notes;
pub mod objects;
pub mod settings;
pub mod snapshot;
pub mod source;
pub mod stacks;
pub mod tarantool;

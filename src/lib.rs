//! The parts of ljprof that need no access to a live process.
//!
//! This crate serves `libljprof.so` and the `ljprof` command alone. It is not published, and
//! none of its items is a stable interface.

#![forbid(unsafe_code)]
#![doc(hidden)]

pub mod blocks;
pub mod capture;
pub mod control;
pub mod event;
mod leb128;
pub mod notes;
pub mod profile;
pub mod settings;
pub mod source;
pub mod stacks;
pub mod tarantool;
pub mod vm;

//! What Lua code sees of us: the global `misc`, and the modules that `require` finds.
//! Runs on the host's stack, and Lua errors unwind through it.
//!
//! The functions that start and stop recordings are written in Rust: a wrapper in Lua would put its
//! own allocations and traces into the profile.

mod call;
mod labels;
mod misc;
mod modules;
mod parser;
mod recorder;
mod tables;

pub use self::modules::{OPEN_MODULE, install};

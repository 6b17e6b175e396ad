//! Ties a trace's machine code to the Lua lines that it was compiled from.
//!
//! LuaJIT keeps no such table. We watch its recorder ([`watch`]), and note the call stack behind
//! each IR instruction ([`notes`]). The rest waits for the trace's first sample ([`spans`]): it
//! matches the copy of a loop's body to its original ([`originals`]), and lines the IR up with the
//! machine code by the calls, guards and arithmetic in both ([`landmarks`]).
//!
//! The lookups in [`TraceMaps`], alignment included, are fit for a signal handler.

pub mod aborts;
mod align;
mod archive;
mod bounded;
mod budget;
mod ir;
mod landmarks;
mod maps;
mod notes;
mod originals;
mod outcomes;
pub mod parameters;
mod reasons;
mod recorder;
mod spans;
mod texts;
pub mod watch;

pub use self::maps::{Query, TraceMaps};
pub use self::spans::Subject;

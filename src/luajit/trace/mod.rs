//! Ties a trace's machine code to the Lua lines that it was compiled from.
//!
//! LuaJIT keeps no such table. We watch its recorder, which gives the call stack behind each IR
//! instruction ([`watch`]); match the copy of a loop's body to its original ([`ir`]); and line the
//! IR up with the machine code by the calls, guards and arithmetic in both ([`landmarks`]).
//!
//! Only the lookups in [`TraceMaps`] are fit for a signal handler.

pub mod aborts;
mod align;
mod ir;
mod landmarks;
mod maps;
mod outcomes;
pub mod parameters;
mod reasons;
mod recorder;
pub mod watch;

pub use self::maps::TraceMaps;

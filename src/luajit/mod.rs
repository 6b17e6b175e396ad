//! LuaJIT's data structures, read through a [`Memory`] that can refuse any address.
//!
//! Unless a module says otherwise, its code neither allocates nor locks, so that it can run in a
//! signal handler.

pub mod arch;
mod bytecode;
pub mod census;
pub mod definitions;
mod digest;
pub mod heap;
pub mod layout;
pub mod learn;
mod link;
mod memory;
pub mod names;
pub mod proto;
pub mod stored;
pub mod trace;
pub mod walk;

pub use self::memory::{AboveNull, Memory};

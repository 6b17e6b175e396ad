//! The Lua heap: a hook on each VM's allocator. Runs on the thread of its VM, within every
//! allocation.
//!
//! It is installed once and never swapped, since hosts wrap the allocator too. What the VM calls is
//! a two-instruction thunk, which jumps to whichever entry the recordings need: while none does,
//! that is the host's own allocator. The allocator's data pointer stays the host's.

mod control;
mod entries;
mod hook;
mod recorder;
mod tracked;

pub use self::control::{abandon, connect, disconnect, install, release, remove};
pub use self::hook::behind;

//! The Lua heap: a hook on each VM's allocator. Runs on the thread of its VM, within every
//! allocation.
//!
//! The host knows the hook only as a two-instruction thunk, which jumps to whichever entry the
//! recordings need, and stays good for as long as the VM does. While no wrapper is in front, the VM
//! itself skips the thunk: it calls the sampling stub, or the host's own allocator if nothing is
//! recorded. The allocator's data pointer stays the host's.

mod chain;
mod control;
mod entries;
mod hook;
mod recorder;
mod tracked;

pub use self::chain::{behind, is_in_stub};
pub use self::control::{abandon, connect, install, release, remove, shown_allocator};

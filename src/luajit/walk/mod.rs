//! Walks a thread's stack, native and Lua frames in the order of their calls.
//!
//! The walk follows the C stack. Each time that it comes to LuaJIT's machine code, the C frame
//! there names a coroutine, whose Lua frames come next. So it never trusts the VM's own note of
//! the running coroutine, which is stale after a host switches fibers.

mod ahead;
pub mod cache;
mod cframe;
mod dependency;
mod frame;
mod machine;
mod segment;
mod stack;
mod top;
mod walker;

pub use self::frame::{Frames, LuaFrame, MAX_DEPTH, RawFrame, VmSlot};
pub use self::machine::{Code, Machine, Start, Step};
pub use self::stack::{Outcome, walk, walk_to_depth, walk_yielded};
pub use super::arch::{NativeFrame, Registers};

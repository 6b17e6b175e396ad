//! The heaps outside Lua's: `malloc`, and Tarantool's tuples. Runs on any of the host's threads,
//! within its allocators' calls.

mod calls;
mod countdown;
mod live;
mod sampler;
mod state;

pub use self::calls::{allocate, countdown_gate, filter_gate, forget_blocks, free, reallocate};
pub use self::state::{NATIVE_HEAP, NativeHeap};

//! Each source turns some of the host's activity into raw records.

pub mod code;
pub mod cpu;
pub mod jit;
pub mod lifecycle;
pub mod lua_heap;
pub mod native_heap;
mod nesting;
pub mod snapshots;
pub mod stacks;
pub mod tasks;
pub mod threads;
mod visitor;

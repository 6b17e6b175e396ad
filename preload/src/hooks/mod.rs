//! Where the host comes into our code: the patched functions of LuaJIT, of the host's scheduler
//! and of its allocators, and those of the C library that we stand in front of.

pub mod allocators;
mod hosts;
pub mod libc;
pub mod luajit;
pub mod state;
mod symbols;

//! Where the host comes into our code: the patched functions of LuaJIT and of the host's scheduler,
//! and those of the C library that we stand in front of.

mod hosts;
pub mod libc;
pub mod luajit;
pub mod state;

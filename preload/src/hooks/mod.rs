//! Where the host comes into our code: LuaJIT's patched functions, and those of the C library that
//! we stand in front of.

pub mod libc;
pub mod luajit;
pub mod state;

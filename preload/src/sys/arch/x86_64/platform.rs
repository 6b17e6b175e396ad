//! Linux and glibc on this processor.

use std::ffi::CStr;

/// Of an address in user space.
pub const ADDRESS_BITS: u32 = 47;
pub const LOADER: &str = "ld-linux-x86-64.so.2";

/// What `sigsetjmp` fills.
#[repr(C)]
pub struct JumpBuffer {
    registers: [u64; 8],
    pub has_mask: std::ffi::c_int,
    pub mask: libc::sigset_t,
}

/// Of the oldest symbols.
pub const FIRST_VERSION: &CStr = c"GLIBC_2.2.5";
/// Of today's `posix_spawn`.
pub const SPAWN_VERSION: &CStr = c"GLIBC_2.15";

/// The relocations that fill a slot with a function's address: `GLOB_DAT` and `JUMP_SLOT`.
pub const SLOT_RELOCATIONS: [u32; 2] = [6, 7];

#[inline(always)]
pub fn page_size() -> usize {
    4096
}

/// What the loader has added to the protection of the code at an address.
pub fn code_guard(_: u64) -> i32 {
    0
}

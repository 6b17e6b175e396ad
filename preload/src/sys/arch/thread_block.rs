//! Each thread's own block of memory. Signal-safe.

use std::ffi::c_void;

#[cfg(all(target_arch = "aarch64", target_env = "gnu"))]
use super::aarch64::thread;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
use super::x86_64::thread;

pub const THREAD_BLOCK_BYTES: usize = 128;

// glibc's `__tls_get_addr` can allocate, so this has the initial-exec model, which is one load.
#[cfg(target_env = "gnu")]
std::arch::global_asm!(
    ".section .tbss,\"awT\",%nobits",
    ".balign 8",
    ".globl ljprof_thread",
    ".hidden ljprof_thread",
    "ljprof_thread: .zero {bytes}",
    ".text",
    bytes = const THREAD_BLOCK_BYTES,
);

#[cfg(target_env = "gnu")]
#[inline(always)]
pub fn thread_block() -> *mut c_void {
    thread::initial_block()
}

/// musl's `dlopen` refuses the initial-exec model, and its `__tls_get_addr` only reads a table.
#[cfg(target_env = "musl")]
#[inline(always)]
pub fn thread_block() -> *mut c_void {
    use std::cell::Cell;
    const WORDS: usize = THREAD_BLOCK_BYTES / 8;
    thread_local!(static BLOCK: Cell<[u64; WORDS]> = const { Cell::new([0; WORDS]) });
    BLOCK.with(|block| block.as_ptr().cast())
}

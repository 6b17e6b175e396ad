//! A thread's own block of memory, and its stack pointer. Signal-safe.

use std::arch::{asm, global_asm};
use std::ffi::c_void;

pub const THREAD_BLOCK_BYTES: usize = 128;

// A preloaded library may use the initial-exec model of thread-locals, which is one load.
global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".balign 8",
    ".globl ljprof_thread",
    ".hidden ljprof_thread",
    "ljprof_thread: .zero {bytes}",
    ".text",
    bytes = const THREAD_BLOCK_BYTES,
);

#[inline(always)]
pub fn thread_block() -> *mut c_void {
    let block;
    // SAFETY: it only computes the address of this thread's copy of the variable.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0",
            "add {0}, qword ptr [rip + ljprof_thread@GOTTPOFF]",
            out(reg) block,
            options(nostack, pure, readonly),
        );
    }
    block
}

/// Each thread's block lies at the same distance from this.
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the first word there is its own address.
    unsafe { asm!("mov {}, qword ptr fs:0", out(reg) pointer, options(nostack, pure, readonly)) };
    pointer
}

/// # Safety
/// `function` must take `argument`, and `top` must be that of a free stack.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: *mut c_void,
    function: *const c_void,
    top: *mut c_void,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

//! A thread's pointer, and its stack pointer. Signal-safe.

use std::arch::asm;
use std::ffi::c_void;

/// This thread's `ljprof_thread`.
#[cfg(target_env = "gnu")]
#[inline(always)]
pub fn initial_block() -> *mut c_void {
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

/// In every thread, a variable of the initial-exec model lies at the same distance from this.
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

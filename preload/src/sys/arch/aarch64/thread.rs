//! A thread's pointer, and its stack pointer. Signal-safe.

use std::arch::asm;
use std::ffi::c_void;

/// This thread's `ljprof_thread`.
#[cfg(target_env = "gnu")]
#[inline(always)]
pub fn initial_block() -> *mut c_void {
    let distance: u64;
    // SAFETY: it only loads the distance of each thread's copy of the variable.
    unsafe {
        asm!("adrp {0}, :gottprel:ljprof_thread", "ldr {0}, [{0}, :gottprel_lo12:ljprof_thread]", out(reg) distance, options(nostack, pure, nomem, preserves_flags));
    }
    thread_pointer().wrapping_add(distance) as *mut c_void
}

/// In every thread, a variable of the initial-exec model lies at the same distance from this.
#[inline(always)]
pub fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, readonly, preserves_flags))
    };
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
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

//! Leaves work on one of our stacks unfinished, where it can neither go on nor unwind.

use std::arch::asm;
use std::ffi::c_int;

use super::thread::call_on_stack;
use crate::sys::arch::resumption;

/// DWARF's numbers for rbx, rbp and r12 to r15, which a function must give back as it got them.
const PRESERVED: [c_int; 6] = [3, 6, 12, 13, 14, 15];

/// Makes the innermost `call_on_stack` return now, with no destructor run. Returns only if there is
/// none. The unwinder finds the registers, so a call that ends as usual pays nothing for this.
///
/// # Safety
/// Nothing that the work holds or has borrowed may be used again.
pub unsafe fn abandon_call_on_stack() {
    let Some(resumption) = resumption::find::<7>(call_on_stack as *const () as usize, &PRESERVED)
    else {
        return;
    };
    // SAFETY: the registers are as a return would leave them, and `call_on_stack` takes its stack
    // pointer from rbp.
    unsafe {
        asm!(
            "mov rbx, [rax]",
            "mov rbp, [rax + 8]",
            "mov r12, [rax + 16]",
            "mov r13, [rax + 24]",
            "mov r14, [rax + 32]",
            "mov r15, [rax + 40]",
            "jmp [rax + 48]",
            in("rax") resumption.as_ptr(),
            options(noreturn),
        )
    }
}

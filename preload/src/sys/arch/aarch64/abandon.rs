//! Leaves work on one of our stacks unfinished, where it can neither go on nor unwind.

use std::ffi::c_int;

use super::thread::call_on_stack;
use crate::sys::arch::resumption;

/// DWARF's numbers for x19 to x29 and d8 to d15, which a function must give back as it got them.
const PRESERVED: [c_int; 19] =
    [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 72, 73, 74, 75, 76, 77, 78, 79];

/// Makes the innermost `call_on_stack` return now, with no destructor run. Returns only if there is
/// none. The unwinder finds the registers, so a call that ends as usual pays nothing for this.
///
/// # Safety
/// Nothing that the work holds or has borrowed may be used again.
pub unsafe fn abandon_call_on_stack() {
    let Some(resumption) = resumption::find::<20>(call_on_stack as *const () as usize, &PRESERVED)
    else {
        return;
    };
    // SAFETY: the registers are as a return would leave them, and `call_on_stack` takes its stack
    // pointer from x29.
    unsafe {
        std::arch::asm!(
            "ldp x19, x20, [x0]",
            "ldp x21, x22, [x0, 16]",
            "ldp x23, x24, [x0, 32]",
            "ldp x25, x26, [x0, 48]",
            "ldp x27, x28, [x0, 64]",
            "ldr x29, [x0, 80]",
            "ldp d8, d9, [x0, 88]",
            "ldp d10, d11, [x0, 104]",
            "ldp d12, d13, [x0, 120]",
            "ldp d14, d15, [x0, 136]",
            "ldr x30, [x0, 152]",
            "ret",
            in("x0") resumption.as_ptr(),
            options(noreturn),
        )
    }
}

//! Leaves work on one of our stacks unfinished, where it can neither go on nor unwind.

use std::arch::asm;
use std::ffi::{c_int, c_void};

use super::thread::call_on_stack;

/// DWARF's numbers for rbx, rbp and r12 to r15, which a function must give back as it got them.
const PRESERVED: [c_int; 6] = [3, 6, 12, 13, 14, 15];

/// Those registers, and then where `call_on_stack` goes on, which is 0 until it is found.
type Resumption = [usize; 7];

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, &mut Resumption) -> c_int,
        found: &mut Resumption,
    ) -> c_int;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

unsafe extern "C" fn visit(frame: *mut c_void, found: &mut Resumption) -> c_int {
    // SAFETY: the unwinder passes a live frame, and knows its preserved registers.
    unsafe {
        if _Unwind_GetRegionStart(frame) == call_on_stack as *const () as usize {
            *found = std::array::from_fn(|index| match PRESERVED.get(index) {
                Some(&register) => _Unwind_GetGR(frame, register),
                None => _Unwind_GetIP(frame),
            });
        }
    }
    (found[PRESERVED.len()] != 0).into()
}

/// Makes the innermost `call_on_stack` return now, with no destructor run. Returns only if there is
/// none. The unwinder finds the registers, so a call that ends as usual pays nothing for this.
///
/// # Safety
/// Nothing that the work holds or has borrowed may be used again.
pub unsafe fn abandon_call_on_stack() {
    let mut resumption = Resumption::default();
    // SAFETY: the unwinder only reads the stack.
    unsafe { _Unwind_Backtrace(visit, &mut resumption) };
    if resumption[PRESERVED.len()] == 0 {
        return;
    }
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

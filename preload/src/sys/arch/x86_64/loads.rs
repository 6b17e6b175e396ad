//! Loads that fail, where a signal handler lets them, in place of ending the process. Signal-safe.

use std::arch::asm;

use crate::sys::arch::load_table::failure_of;
use libc::{REG_RIP, REG_TRAPNO, ucontext_t};

/// The processor's number for a general protection fault, as of an address with stray high bits.
const GENERAL_PROTECTION: i64 = 13;

macro_rules! listed {
    ($instruction:literal, $($operands:tt)+) => {{
        let has_failed: u32;
        asm!(
            "xor {has_failed:e}, {has_failed:e}",
            "2:",
            $instruction,
            "3:",
            ".pushsection .text.ljprof_failed_loads,\"ax\",@progbits",
            "4:",
            "inc {has_failed:e}",
            "jmp 3b",
            ".popsection",
            ".pushsection ljprof_loads,\"aR\",@progbits",
            ".balign 4",
            ".long 2b - .",
            ".long 4b - .",
            ".popsection",
            has_failed = out(reg) has_failed,
            $($operands)+
        );
        has_failed == 0
    }};
}

/// Fills `into`, or gives false after a fault.
///
/// # Safety
/// The bytes must be readable, or else a handler must call [`fail_load`].
#[inline(always)]
pub unsafe fn load(address: u64, into: &mut [u8]) -> bool {
    let value: u64;
    macro_rules! word {
        ($instruction:literal) => {
            listed!($instruction, at = in(reg) address, value = lateout(reg) value, options(nostack, readonly))
        };
    }
    // SAFETY: the caller vouches for the source, and only `into` is written.
    let is_read = unsafe {
        match into.len() {
            1 => word!("movzx {value:e}, byte ptr [{at}]"),
            2 => word!("movzx {value:e}, word ptr [{at}]"),
            4 => word!("mov {value:e}, dword ptr [{at}]"),
            8 => word!("mov {value}, qword ptr [{at}]"),
            length => {
                return listed!(
                    "rep movsb",
                    inout("rsi") address => _,
                    inout("rdi") into.as_mut_ptr() => _,
                    inout("rcx") length => _,
                    options(nostack)
                );
            }
        }
    };
    into.copy_from_slice(&value.to_le_bytes()[..into.len()]);
    is_read
}

/// If the context has faulted in a [`load`], makes that give false.
///
/// # Safety
/// The context must be that of the running handler.
pub unsafe fn fail_load(context: *mut ucontext_t) -> bool {
    // SAFETY: the caller vouches for it.
    let pc = unsafe { &mut (*context).uc_mcontext.gregs[REG_RIP as usize] };
    failure_of(*pc as u64).inspect(|&failure| *pc = failure as i64).is_some()
}

/// Whether a fault that the kernel gives no cause for is that of the interrupted instruction.
///
/// # Safety
/// The context must be that of the running handler.
pub unsafe fn is_refused_instruction(context: *const ucontext_t) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe { (*context).uc_mcontext.gregs[REG_TRAPNO as usize] == GENERAL_PROTECTION }
}

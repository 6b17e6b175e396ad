//! Loads that fail, where a signal handler lets them, in place of ending the process. Signal-safe.

use libc::ucontext_t;

use crate::sys::arch::load_table::failure_of;

macro_rules! listed {
    ($instruction:literal, $address:expr) => {{
        let (value, has_failed): (u64, u32);
        std::arch::asm!(
            "mov {has_failed:w}, 0",
            "2:",
            $instruction,
            "3:",
            ".pushsection .text.ljprof_failed_loads,\"ax\",%progbits",
            ".balign 4",
            "4:",
            "mov {has_failed:w}, 1",
            "b 3b",
            ".popsection",
            ".pushsection ljprof_loads,\"aR\",%progbits",
            ".balign 4",
            ".long 2b - .",
            ".long 4b - .",
            ".popsection",
            has_failed = out(reg) has_failed,
            at = in(reg) $address,
            value = lateout(reg) value,
            options(nostack, readonly, preserves_flags),
        );
        (has_failed == 0).then_some(value)
    }};
}

/// Fills `into`, or gives false after a fault.
///
/// # Safety
/// The bytes must be readable, or else a handler must call [`fail_load`].
#[inline(always)]
pub unsafe fn load(address: u64, into: &mut [u8]) -> bool {
    // SAFETY: the caller vouches for the source.
    let value = unsafe {
        match into.len() {
            1 => listed!("ldrb {value:w}, [{at}]", address),
            2 => listed!("ldrh {value:w}, [{at}]", address),
            4 => listed!("ldr {value:w}, [{at}]", address),
            8 => listed!("ldr {value}, [{at}]", address),
            _ => return load_many(address, into),
        }
    };
    value.inspect(|value| into.copy_from_slice(&value.to_le_bytes()[..into.len()])).is_some()
}

unsafe fn load_many(address: u64, into: &mut [u8]) -> bool {
    let (words, bytes) = into.as_chunks_mut::<8>();
    let rest = address + 8 * words.len() as u64;
    // SAFETY: the caller vouches for the source.
    unsafe {
        words.iter_mut().zip((address..).step_by(8)).all(|(word, at)| {
            listed!("ldr {value}, [{at}]", at).map(|it| *word = it.to_le_bytes()).is_some()
        }) && bytes.iter_mut().zip(rest..).all(|(byte, at)| {
            listed!("ldrb {value:w}, [{at}]", at).map(|it| *byte = it as u8).is_some()
        })
    }
}

/// If the context has faulted in a [`load`], makes that give false.
///
/// # Safety
/// The context must be that of the running handler.
pub unsafe fn fail_load(context: *mut ucontext_t) -> bool {
    // SAFETY: the caller vouches for it.
    let pc = unsafe { &mut (*context).uc_mcontext.pc };
    failure_of(*pc).inspect(|&failure| *pc = failure).is_some()
}

/// The kernel gives a cause for every fault of an instruction.
///
/// # Safety
/// As for [`fail_load`].
pub unsafe fn is_refused_instruction(_: *const ucontext_t) -> bool {
    false
}

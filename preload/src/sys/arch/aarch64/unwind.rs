//! Return addresses, and the frames that the kernel and the C library make. Signal-safe.

use std::mem::offset_of;

use gimli::RegisterRule;
use libc::{mcontext_t, ucontext_t};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::Registers;

use super::context::Interrupt;
use super::system_call::SIGNAL_RETURN;

/// Its tables also say where a return address is signed.
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// Holds an exception as it lands. Only the function that lands them saves it.
pub const EXCEPTION_REGISTER: gimli::Register = gimli::AArch64::X0;
/// Is the `uc_link` of a context that is at its end.
pub const LINK_REGISTER: gimli::Register = gimli::AArch64::X19;
/// The code at [`context_end`] makes no call.
pub const CONTEXT_END_BYTES: u64 = 4;

/// Of x0 in a context. The other 30 follow, and then `sp`, `pc` and the flags.
const GENERAL: u64 = (offset_of!(ucontext_t, uc_mcontext) + offset_of!(mcontext_t, regs)) as u64;

/// Where a plain frame has its return address, from its caller's stack pointer. With 0, it is
/// still in the link register.
#[derive(Clone, Copy)]
pub struct ReturnRule(i16);

impl ReturnRule {
    /// Whether a function with no rule for it has a caller all the same.
    pub const HAS_DEFAULT: bool = true;

    pub fn of(rule: Option<RegisterRule<usize>>) -> Option<Self> {
        match rule {
            None | Some(RegisterRule::SameValue) => Some(Self(0)),
            Some(RegisterRule::Offset(at @ ..0)) => at.try_into().ok().map(Self),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn slot(self, callers_sp: u64) -> Option<u64> {
        (self.0 != 0).then_some(callers_sp.wrapping_add_signed(self.0.into()))
    }
}

/// Gives the bits of a return address that are not its signature.
pub fn unsigned_bits() -> u64 {
    let mut bits = (1_u64 << 55) - 1;
    // SAFETY: `xpaclri` changes only x30, and does nothing where there are no signatures.
    unsafe { std::arch::asm!("hint 7", inout("x30") bits, options(nomem, nostack, pure)) };
    bits
}

/// What a signal has interrupted, for the code that its handler returns to, which has no unwind entry.
pub fn interrupted_by_signal(memory: &impl Memory, at: Registers) -> Option<Interrupt> {
    let is_return = |pc: u64| memory.array(pc) == Some(SIGNAL_RETURN);
    (is_return(at.pc) || is_return(at.pc.wrapping_sub(4))).then_some(())?;
    let saved = |index: u64| {
        memory.u64(at.sp.checked_add(size_of::<libc::siginfo_t>() as u64 + GENERAL + 8 * index)?)
    };
    let mut general = [saved(33)?; 33];
    for (index, value) in (0..32).zip(&mut general) {
        *value = saved(index)?;
    }
    Some(Interrupt { pc: saved(32)?, general, ends_system_call: false })
}

/// The address that `makecontext` has its functions return to.
#[cfg(target_env = "gnu")]
pub fn context_end() -> u64 {
    extern "C" fn never_run() {}
    let mut stack = [0_u64; 32];
    // SAFETY: the context is never run, and `makecontext` writes only to it and to its stack.
    unsafe {
        let mut context: ucontext_t = std::mem::zeroed();
        context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
        context.uc_stack.ss_size = size_of_val(&stack);
        libc::makecontext(&mut context, never_run, 0);
        context.uc_mcontext.regs[30]
    }
}

/// It has no such function.
#[cfg(target_env = "musl")]
pub fn context_end() -> u64 {
    0
}

/// Where the context `link` goes on, and its preserved registers.
pub fn linked_context(memory: &impl Memory, link: u64) -> Option<(Registers, [Option<u64>; 11])> {
    let saved = |index: usize| memory.u64(link.checked_add(GENERAL + 8 * index as u64)?);
    Some((
        Registers { pc: saved(32)?, sp: saved(31)?, fp: 0 },
        std::array::from_fn(|index| saved(19 + index)),
    ))
}

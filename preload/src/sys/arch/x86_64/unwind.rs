//! The frames that the kernel and the C library put at the bottom of a stack. Signal-safe.

use super::context::Interrupt;
use gimli::RegisterRule;
use libc::{REG_R12, REG_R13, REG_R14, REG_R15, REG_RBP, REG_RBX, REG_RIP, REG_RSP, ucontext_t};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::Registers;

pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// Holds an exception as it lands. Only the function that lands them saves it.
pub const EXCEPTION_REGISTER: gimli::Register = gimli::X86_64::RAX;
/// Points to the `uc_link` of a context that is at its end.
pub const LINK_REGISTER: gimli::Register = gimli::X86_64::RBX;
/// The code at [`context_end`] is longer than this, and calls `setcontext` within it.
pub const CONTEXT_END_BYTES: u64 = 24;

/// Where a plain frame has its return address: just below its caller's stack pointer.
#[derive(Clone, Copy)]
pub struct ReturnRule;

impl ReturnRule {
    /// Whether a function with no rule for it has a caller all the same.
    pub const HAS_DEFAULT: bool = false;

    pub fn of(rule: Option<RegisterRule<usize>>) -> Option<Self> {
        (rule? == RegisterRule::Offset(-8)).then_some(Self)
    }

    #[inline(always)]
    pub fn slot(self, callers_sp: u64) -> Option<u64> {
        Some(callers_sp.wrapping_sub(8))
    }
}

/// Gives the bits of a return address that are not its signature.
pub fn unsigned_bits() -> u64 {
    u64::MAX
}

/// The C library has an unwind entry for the frame of a signal.
#[inline(always)]
pub fn interrupted_by_signal(_: &impl Memory, _: Registers) -> Option<Interrupt> {
    None
}

/// The address that `makecontext` has its functions return to.
#[cfg(target_env = "gnu")]
pub fn context_end() -> u64 {
    extern "C" fn never_run() {}
    let mut stack = [0_u64; 32];
    // SAFETY: the context is never run, and `makecontext` writes only to it and to its stack.
    let sp = unsafe {
        let mut context: ucontext_t = std::mem::zeroed();
        context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
        context.uc_stack.ss_size = size_of_val(&stack);
        libc::makecontext(&mut context, never_run, 0);
        context.uc_mcontext.gregs[REG_RSP as usize] as usize
    };
    stack.get(sp.wrapping_sub(stack.as_ptr() as usize) / 8).copied().unwrap_or(0)
}

/// It has no such function.
#[cfg(target_env = "musl")]
pub fn context_end() -> u64 {
    0
}

/// Where the context that `link` points to goes on, and its preserved registers.
pub fn linked_context(memory: &impl Memory, link: u64) -> Option<(Registers, [Option<u64>; 6])> {
    const SAVED: [i32; 6] = [REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15];
    let link = memory.u64(link)?;
    let registers = link.checked_add(std::mem::offset_of!(ucontext_t, uc_mcontext) as u64)?;
    let saved = |index: i32| memory.u64(registers.checked_add(8 * index as u64)?);
    let (pc, sp) = (saved(REG_RIP)?, saved(REG_RSP)?);
    Some((Registers { pc, sp, fp: 0 }, SAVED.map(saved)))
}

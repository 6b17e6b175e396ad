//! Reads registers. Signal-safe.

use libc::ucontext_t;
use ljprof_core::arch::aarch64::Instruction;
use ljprof_core::luajit::walk::Registers;

use super::loads::load;

/// Where a signal has stopped a thread.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub pc: u64,
    /// In the order of their DWARF numbers, and then the flags.
    pub general: [u64; 33],
    pub ends_system_call: bool,
}

impl Interrupt {
    #[inline]
    pub fn of(context: &ucontext_t) -> Self {
        let libc::mcontext_t { regs, sp, pc, pstate, .. } = &context.uc_mcontext;
        let (mut general, mut before) = ([*pstate; 33], [0; 4]);
        general[..31].copy_from_slice(regs);
        general[31] = *sp;
        // SAFETY: it lies in the page that is being run.
        let is_read =
            !pc.is_multiple_of(4096) && unsafe { load(pc - Instruction::SIZE, &mut before) };
        Self {
            pc: *pc,
            general,
            ends_system_call: is_read && Instruction(u32::from_le_bytes(before)).is_system_call(),
        }
    }
}

/// The registers of the calling function, from which its callers can be unwound.
#[inline(always)]
pub fn registers() -> Registers {
    let (pc, sp, fp);
    // SAFETY: it only reads registers. Its claim on x30 has the return address saved by now.
    unsafe {
        std::arch::asm!("adr {0}, .", "mov {1}, sp", "mov {2}, x29", out(reg) pc, out(reg) sp, out(reg) fp, out("x30") _, options(nomem, preserves_flags));
    }
    Registers { pc, sp, fp }
}

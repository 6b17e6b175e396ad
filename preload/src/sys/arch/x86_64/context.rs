//! Reads registers. Signal-safe.

use std::arch::asm;

use libc::{REG_RBP, REG_RBX, REG_RCX, REG_RDX, REG_RIP, REG_RSP, ucontext_t};
use ljprof_core::luajit::walk::Registers;

/// Where a signal has stopped a thread.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub registers: Registers,
    /// The two registers in which an interpreter on this processor keeps its frame and its place.
    pub vm_base: u64,
    pub vm_pc: u64,
    pub ends_system_call: bool,
}

impl Interrupt {
    #[inline]
    pub fn of(context: &ucontext_t) -> Self {
        let register = |number: i32| context.uc_mcontext.gregs[number as usize] as u64;
        let pc = register(REG_RIP);
        Self {
            registers: Registers { pc, sp: register(REG_RSP), fp: register(REG_RBP) },
            vm_base: register(REG_RDX),
            vm_pc: register(REG_RBX),
            // `syscall` leaves its return address in rcx.
            ends_system_call: register(REG_RCX) == pc,
        }
    }
}

/// The registers of the calling function, from which its callers can be unwound.
#[inline(always)]
pub fn registers() -> Registers {
    let (pc, sp, fp);
    // SAFETY: it only reads registers.
    unsafe {
        asm!(
            "lea {0}, [rip]",
            "mov {1}, rsp",
            "mov {2}, rbp",
            out(reg) pc,
            out(reg) sp,
            out(reg) fp,
            options(nomem, preserves_flags),
        );
    }
    Registers { pc, sp, fp }
}

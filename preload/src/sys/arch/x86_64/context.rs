//! Reads registers. Signal-safe.

use std::arch::asm;

use libc::{
    REG_EFL, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RAX,
    REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, ucontext_t,
};
use ljprof_core::luajit::walk::Registers;

/// In the order of their DWARF numbers, and then the flags.
const GENERAL: [i32; 17] = [
    REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
    REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_EFL,
];

/// Where a signal has stopped a thread.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub pc: u64,
    pub general: [u64; GENERAL.len()],
    pub ends_system_call: bool,
}

impl Interrupt {
    #[inline]
    pub fn of(context: &ucontext_t) -> Self {
        let register = |number: i32| context.uc_mcontext.gregs[number as usize] as u64;
        let pc = register(REG_RIP);
        Self {
            pc,
            general: GENERAL.map(register),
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

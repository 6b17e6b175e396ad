//! The interpreter's use of registers: `vm_base` is `rdx`, `vm_pc` is `rbx`, and `fp` is `rbp`.

use crate::luajit::arch::{Place, Registers};

/// Where the interpreter may be when it is itself interrupted, the likeliest first.
#[inline]
pub fn places(registers: Registers, vm_base: u64, vm_pc: u64) -> [Place; 4] {
    [
        Place::Running { base: vm_base, pc: vm_pc },
        Place::BetweenFrames { base: vm_base, link: vm_pc },
        Place::Running { base: registers.fp, pc: vm_pc },
        Place::InFrame { base: vm_base, pc: vm_pc },
    ]
}

/// Around the helpers that cannot raise errors, it keeps its frame in `rbp`.
#[inline]
pub fn place_under_helper(registers: Registers, vm_pc: u64) -> Place {
    Place::InFrame { base: registers.fp, pc: vm_pc }
}

/// Around every other call it keeps the coroutine there, having saved its place.
#[inline]
pub fn has_saved_place(registers: Registers, thread: u64) -> bool {
    registers.fp == thread
}

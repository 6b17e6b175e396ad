//! The interpreter's use of registers: `vm_base` is `rdx`, `vm_pc` is `rbx`, and `fp` is `rbp`.

use super::native_frame::{NativeFrame, RBX, RDX};
use crate::luajit::Memory;
use crate::luajit::arch::{Place, Registers};

/// Where the interpreter may be when it is itself interrupted, the likeliest first.
#[inline]
pub fn places(frame: &NativeFrame) -> [Place; 4] {
    let [vm_base, vm_pc] = [RDX, RBX].map(|number| frame.get(number).unwrap_or(0));
    [
        Place::Running { base: vm_base, pc: vm_pc },
        Place::BetweenFrames { base: vm_base, link: vm_pc },
        Place::Running { base: frame.registers.fp, pc: vm_pc },
        Place::InFrame { base: vm_base, pc: vm_pc },
    ]
}

/// Around the helpers that cannot raise errors, it keeps its frame in `rbp`.
#[inline]
pub fn place_under_helper(_: &impl Memory, frame: &NativeFrame) -> Place {
    Place::InFrame { base: frame.registers.fp, pc: frame.get(RBX).unwrap_or(0) }
}

/// Around every other call it keeps the coroutine there, having saved its place.
#[inline]
pub fn has_saved_place(registers: Registers, thread: u64) -> bool {
    registers.fp == thread
}

/// While it sets up an FFI callback, it keeps the global state there. This gives that, if it does.
#[inline]
pub fn global_of_callback(_: &impl Memory, registers: Registers) -> u64 {
    registers.fp
}

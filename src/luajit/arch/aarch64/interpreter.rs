//! The interpreter's use of registers: `vm_base` is `x19`, and `vm_pc` is `x21`. Calls keep both.

use super::cframe;
use super::native_frame::{NativeFrame, VM_BASE, VM_PC};
use crate::luajit::Memory;
use crate::luajit::arch::{Place, Registers};

/// Where the interpreter may be when it is itself interrupted, the likeliest first.
#[inline]
pub fn places(frame: &NativeFrame) -> [Place; 3] {
    let [base, pc] = [VM_BASE, VM_PC].map(|number| frame.get(number).unwrap_or(0));
    [
        Place::Running { base, pc },
        Place::BetweenFrames { base, link: pc },
        Place::InFrame { base, pc },
    ]
}

/// Where it has saved its place, the helper may have moved the frame, and this is no place.
#[inline]
pub fn place_under_helper(memory: &impl Memory, frame: &NativeFrame) -> Place {
    let [base, pc] = [VM_BASE, VM_PC].map(|number| frame.get(number).unwrap_or(0));
    let is_saved = memory.u64(frame.registers.sp.wrapping_add(cframe::GC64.pc)) == Some(pc)
        || ends_callback(memory, frame.registers.pc);
    Place::InFrame { base: if is_saved { 0 } else { base }, pc }
}

/// No register tells.
#[inline]
pub fn has_saved_place(_: Registers, _thread: u64) -> bool {
    false
}

/// The global state, while it sets up an FFI callback or ends one; or else 0.
#[inline]
pub fn global_of_callback(memory: &impl Memory, Registers { pc, sp, .. }: Registers) -> u64 {
    const MOVE_SP_TO_X1: u32 = 0x9100_03e1;
    const GLOBAL_IN_FFI_STATE: u64 = 24;
    const GLOBAL_IN_THREAD: u64 = 16;
    let follow = |field, then| memory.u64(memory.u64(sp.checked_add(field)?)?.checked_add(then)?);
    let global = match memory.u32(pc.wrapping_sub(8)) {
        // Its saved place is the FFI's state then.
        Some(MOVE_SP_TO_X1) => follow(cframe::GC64.pc, GLOBAL_IN_FFI_STATE),
        _ if ends_callback(memory, pc) => follow(cframe::GC64.thread, GLOBAL_IN_THREAD),
        _ => None,
    };
    global.unwrap_or(0)
}

/// Whether the call that returns to `pc` gets the FFI's state and a result.
fn ends_callback(memory: &impl Memory, pc: u64) -> bool {
    const MOVE_X21_TO_X0_AND_X27_TO_X1: u64 = 0xaa1b_03e1_aa15_03e0;
    memory.u64(pc.wrapping_sub(12)) == Some(MOVE_X21_TO_X0_AND_X27_TO_X1)
}

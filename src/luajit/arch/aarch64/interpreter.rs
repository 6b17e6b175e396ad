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
    let is_saved = memory.u64(frame.registers.sp.wrapping_add(cframe::GC64.pc)) == Some(pc);
    Place::InFrame { base: if is_saved { 0 } else { base }, pc }
}

/// No register tells.
#[inline]
pub fn has_saved_place(_: Registers, _thread: u64) -> bool {
    false
}

/// While it sets up an FFI callback, its saved place is the FFI's state. This gives the global
/// state from that, or 0.
#[inline]
pub fn global_of_callback(memory: &impl Memory, registers: Registers) -> u64 {
    const MOVE_SP_TO_X1: u32 = 0x9100_03e1;
    const GLOBAL_IN_FFI_STATE: u64 = 24;
    let global = || {
        (memory.u32(registers.pc.checked_sub(8)?)? == MOVE_SP_TO_X1).then_some(())?;
        let state = memory.u64(registers.sp.checked_add(cframe::GC64.pc)?)?;
        memory.u64(state.checked_add(GLOBAL_IN_FFI_STATE)?)
    };
    global().unwrap_or(0)
}

//! The interpreter's frame on the C stack. Offsets are in bytes, from its lowest address.

use std::ops::{Range, RangeInclusive};

use super::native_frame::{NativeFrame, RBX};
use crate::luajit::Memory;
use crate::luajit::arch::Registers;

pub const ALIGNMENT: u64 = 16;
/// No native frame fits in so little room below one.
pub const SLACK: u64 = 16;
/// Where the pointer to the previous C frame can be.
pub const PREVIOUS_WITHIN: Range<u64> = 32..64;
/// How large one can be.
pub const SIZES: RangeInclusive<u64> = 64..=256;

pub struct Fields {
    pub results: u64,
    pub thread: u64,
    pub pc: u64,
}

pub const GC64: Fields = Fields { results: 8, thread: 16, pc: 24 };
pub const GC32: Fields = Fields { results: 16, thread: 24, pc: 28 };

/// The native function that called the interpreter.
#[inline]
pub fn caller(memory: &impl Memory, cframe: u64, size: u64) -> Option<NativeFrame> {
    let sp = cframe + size;
    let registers = Registers { pc: memory.u64(sp - 8)?, sp, fp: memory.u64(sp - 16)? };
    let mut caller = NativeFrame::new(registers, false);
    caller.set(RBX, memory.u64(sp - 24));
    Some(caller)
}

/// The return address of the call that a trace is making. The trace runs under `cframe`, and has
/// `spills` bytes of its own.
#[inline(always)]
pub fn return_address_of_trace(memory: &impl Memory, cframe: u64, spills: u16) -> Option<u64> {
    // The interpreter saves two registers before it enters a trace.
    const SAVED: u64 = 16;
    memory.u64(cframe - SAVED - u64::from(spills) - 8)
}

//! The interpreter's frame on the C stack, as it has been since 2021. Offsets are in bytes, from
//! its lowest address.

use std::ops::{Range, RangeInclusive};

use super::native_frame::NativeFrame;
use crate::luajit::Memory;
use crate::luajit::arch::Registers;

pub const ALIGNMENT: u64 = 16;
/// No native frame fits in so little room below one.
pub const SLACK: u64 = 16;
/// Where the pointer to the previous C frame can be.
pub const PREVIOUS_WITHIN: Range<u64> = 0..8;
/// How large one can be.
pub const SIZES: RangeInclusive<u64> = 208..=208;

pub struct Fields {
    pub results: u64,
    pub thread: u64,
    pub pc: u64,
}

pub const GC64: Fields = Fields { results: 40, thread: 16, pc: 8 };
/// There is no such build.
pub const GC32: Fields = GC64;

/// The native function that called the interpreter.
#[inline]
pub fn caller(memory: &impl Memory, cframe: u64, size: u64) -> Option<NativeFrame> {
    let sp = cframe + size;
    let pc = NativeFrame::unsigned(memory.u64(sp - 8)?);
    let mut caller = NativeFrame::new(Registers { pc, sp, fp: memory.u64(sp - 16)? }, false);
    caller.set_return_slot(sp - 8);
    Some(caller)
}

/// A callee keeps it where it likes, so only unwinding finds it.
#[inline(always)]
pub fn return_address_of_trace(_: &impl Memory, _cframe: u64, _spills: u16) -> Option<u64> {
    None
}

//! A native frame, with as many of its registers as are known. They go by their DWARF numbers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::luajit::arch::Registers;

pub(super) const VM_BASE: u16 = 19;
pub(super) const VM_PC: u16 = 21;
const FP: u16 = 29;
pub(super) const LINK: u16 = 30;
/// Its place among the values holds the flags, since it is kept apart.
pub(super) const SP: u16 = 31;
const HAS_FLAGS: u64 = 1 << 32;

/// The bits of a return address that are not its signature. A kernel can have fewer.
static UNSIGNED_BITS: AtomicU64 = AtomicU64::new((1 << 48) - 1);

#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    pub registers: Registers,
    /// Stopped at any instruction, rather than waiting for a call to return.
    pub is_running: bool,
    values: [u64; 32],
    known: u64,
    return_slot: u64,
}

impl NativeFrame {
    pub const SP: u16 = SP;
    /// What unwind tables call the return address.
    pub const RETURN: u16 = LINK;
    /// Where the interpreter keeps its frame and its place.
    pub const VM_PLACE: [u16; 2] = [VM_BASE, VM_PC];
    /// Those that a call leaves as they were.
    pub const PRESERVED: [u16; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP];

    #[inline]
    pub fn new(registers: Registers, is_running: bool) -> Self {
        Self { registers, is_running, values: [0; 32], known: 1 << FP | 1 << SP, return_slot: 0 }
    }

    /// From the 31 general registers, then the stack pointer, and then the flags.
    #[inline]
    pub fn interrupted(pc: u64, all: [u64; 33]) -> Self {
        let registers = Registers { pc, sp: all[SP as usize], fp: all[FP as usize] };
        let values = std::array::from_fn(|number| all[number + usize::from(number == SP as usize)]);
        Self { registers, is_running: true, values, known: u64::MAX, return_slot: 0 }
    }

    #[inline]
    pub fn get(&self, number: u16) -> Option<u64> {
        match number {
            _ if number > SP || self.known & 1 << number == 0 => None,
            FP => Some(self.registers.fp),
            SP => Some(self.registers.sp),
            _ => Some(self.values[usize::from(number)]),
        }
    }

    #[inline]
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        let place = match number {
            FP => &mut self.registers.fp,
            SP => &mut self.registers.sp,
            32.. => return,
            _ => &mut self.values[usize::from(number)],
        };
        *place = value.unwrap_or(0);
        self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
    }

    /// Goes on at `pc`, knowing only what a call preserves.
    #[inline]
    pub fn return_to(&mut self, pc: u64) {
        self.known &= Self::PRESERVED.iter().fold(1 << SP, |mask, number| mask | 1 << number);
        (self.registers.pc, self.is_running, self.return_slot) = (pc, false, 0);
    }

    /// The return address, if its function has left that in the link register.
    #[inline(always)]
    pub fn link(&self) -> Option<u64> {
        self.get(LINK).filter(|_| self.is_running).map(Self::unsigned)
    }

    /// A return address without its signature.
    #[inline(always)]
    pub fn unsigned(address: u64) -> u64 {
        address & UNSIGNED_BITS.load(Relaxed)
    }

    pub fn note_unsigned_bits(bits: u64) {
        UNSIGNED_BITS.fetch_and(bits, Relaxed);
    }

    /// Where its `pc` is kept, until its call returns; 0 if in a register.
    #[inline(always)]
    pub fn return_slot(&self) -> u64 {
        self.return_slot
    }

    #[inline(always)]
    pub fn set_return_slot(&mut self, slot: u64) {
        self.return_slot = slot;
    }

    /// Negative, zero, carry and overflow, from the highest bit down.
    pub(super) fn flags(&self) -> Option<u8> {
        (self.known & HAS_FLAGS != 0).then_some((self.values[SP as usize] >> 28) as u8 & 15)
    }
}

//! A native frame, with as many of its registers as are known. They go by their DWARF numbers.

use crate::luajit::arch::Registers;

pub(super) const RDX: u16 = 1;
pub(super) const RBX: u16 = 3;
pub(super) const RBP: u16 = 6;
pub(super) const RSP: u16 = 7;
/// Its place among the values holds the flags, since `pc` is kept apart.
const RIP: u16 = 16;

#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    pub registers: Registers,
    /// Stopped at any instruction, rather than waiting for a call to return.
    pub is_running: bool,
    values: [u64; 17],
    known: u32,
}

impl NativeFrame {
    pub const SP: u16 = RSP;
    /// What unwind tables call the return address.
    pub const RETURN: u16 = RIP;
    /// Where the interpreter keeps its frame and its place.
    pub const VM_PLACE: [u16; 2] = [RDX, RBX];
    /// Those that a call leaves as they were.
    pub const PRESERVED: [u16; 6] = [RBX, RBP, 12, 13, 14, 15];

    #[inline]
    pub fn new(registers: Registers, is_running: bool) -> Self {
        Self { registers, is_running, values: [0; 17], known: 1 << RBP | 1 << RSP }
    }

    /// From the sixteen general registers, and then the flags.
    #[inline]
    pub fn interrupted(pc: u64, values: [u64; 17]) -> Self {
        let registers = Registers { pc, sp: values[RSP as usize], fp: values[RBP as usize] };
        Self { registers, is_running: true, values, known: u32::MAX }
    }

    #[inline]
    pub fn get(&self, number: u16) -> Option<u64> {
        match number {
            RIP => Some(self.registers.pc),
            _ if number > RIP || self.known & 1 << number == 0 => None,
            RBP => Some(self.registers.fp),
            RSP => Some(self.registers.sp),
            _ => Some(self.values[usize::from(number)]),
        }
    }

    #[inline]
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        let place = match number {
            RBP => &mut self.registers.fp,
            RSP => &mut self.registers.sp,
            RIP.. => return,
            _ => &mut self.values[usize::from(number)],
        };
        *place = value.unwrap_or(0);
        self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
    }

    /// Goes on at `pc`, knowing only what a call preserves.
    #[inline]
    pub fn return_to(&mut self, pc: u64) {
        self.known &= Self::PRESERVED.iter().fold(1 << RSP, |mask, number| mask | 1 << number);
        (self.registers.pc, self.is_running) = (pc, false);
    }

    /// The return address, while a register still holds it, which here none does.
    #[inline(always)]
    pub fn link(&self) -> Option<u64> {
        None
    }

    /// A return address without its signature.
    #[inline(always)]
    pub fn unsigned(address: u64) -> u64 {
        address
    }

    pub fn note_unsigned_bits(_: u64) {}

    /// Where its `pc` is kept, until its call returns.
    #[inline(always)]
    pub fn return_slot(&self) -> u64 {
        self.registers.sp.wrapping_sub(8)
    }

    #[inline(always)]
    pub fn set_return_slot(&mut self, _: u64) {}

    pub(super) fn flags(&self) -> Option<u64> {
        (self.known & 1 << RIP != 0).then_some(self.values[RIP as usize])
    }
}

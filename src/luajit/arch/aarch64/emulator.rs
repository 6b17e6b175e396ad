//! Works out what the next instructions will do to registers and memory, and changes neither.
//!
//! It knows moves, integer arithmetic and jumps. What any other instruction writes becomes unknown.

use super::arithmetic::{
    bit_field, extended, flags_of, holds, ones, pattern, shifted, sign_extended, sum,
};
use super::native_frame::{LINK, NativeFrame, SP};
use crate::arch::aarch64::{Branch, Instruction};
use crate::luajit::Memory;
use crate::luajit::arch::flow::Flow;
use crate::luajit::memory::Writes;

#[derive(Clone)]
pub struct Emulator {
    pub frame: NativeFrame,
    pub writes: Writes,
    /// Where the link register was last loaded from, or 0.
    pub(super) link_slot: u64,
    /// Whether the stack has been moved as the landing of an exception does it.
    is_landing: bool,
    flags: Option<u8>,
}

impl Emulator {
    pub fn prepare() {}

    pub fn new(frame: NativeFrame) -> Self {
        Self {
            frame,
            writes: Writes::default(),
            link_slot: 0,
            is_landing: false,
            flags: frame.flags(),
        }
    }

    pub fn has_jumped_to_popped(&self, flow: &Flow) -> bool {
        self.is_landing && matches!(flow, Flow::ComputedJump | Flow::Return)
    }

    /// Makes the call that `step` has come to.
    pub fn enter(&mut self, target: u64) -> Option<()> {
        self.frame.set(LINK, Some(self.frame.registers.pc));
        (self.frame.registers.pc, self.link_slot) = (target, 0);
        Some(())
    }

    /// `None` if there is no telling how it goes on.
    pub fn step(&mut self, memory: &impl Memory) -> Option<Flow> {
        let pc = self.frame.registers.pc;
        let it = Instruction(memory.u32(pc)?);
        self.frame.registers.pc = pc.checked_add(Instruction::SIZE)?;
        let target = |register| self.frame.get(register).map(NativeFrame::unsigned);
        let (next, flow) = match it.branch() {
            Some(Branch::Jump(distance)) => (pc.wrapping_add_signed(distance), Flow::Next),
            Some(Branch::JumpTo(register)) => (target(register).unwrap_or(0), Flow::ComputedJump),
            Some(Branch::Return(register)) => (target(register)?, Flow::Return),
            Some(Branch::Call(distance)) => {
                return Some(Flow::Call { target: Some(pc.wrapping_add_signed(distance)) });
            }
            Some(Branch::CallTo(_)) => return Some(Flow::Call { target: None }),
            Some(Branch::Conditional(distance)) => {
                return Some(Flow::Branch {
                    target: pc.wrapping_add_signed(distance),
                    is_taken: self.is_taken(it),
                });
            }
            None => (self.frame.registers.pc, self.compute(memory, it, pc).map(|()| Flow::Next)?),
        };
        self.frame.registers.pc = next;
        self.frame.get(SP).map(|_| flow)
    }

    fn is_taken(&self, it: Instruction) -> Option<bool> {
        if it.bit(30) {
            return Some(holds(it.field(0, 4), self.flags?));
        }
        let tested = if it.bit(25) {
            1 << (it.field(31, 1) << 5 | it.field(19, 5))
        } else {
            ones(width(it))
        };
        Some((self.read(it, 0)? & tested != 0) == it.bit(24))
    }

    fn compute(&mut self, memory: &impl Memory, it: Instruction, pc: u64) -> Option<()> {
        (!it.traps()).then_some(())?;
        match it.field(25, 4) {
            0b1000 | 0b1001 => self.with_constant(it, pc),
            0b0101 | 0b1101 => self.with_registers(it),
            0b0100 | 0b0110 | 0b1100 | 0b1110 => return self.transfer(memory, it, pc),
            0b1010 | 0b1011 if it.is_system_call() => self.frame.set(0, None),
            // `mrs`. The rest are hints, and a signature makes no difference here.
            0b1010 | 0b1011 if it.is(0xfff0_0000, 0xd530_0000) => self.write(it, 0, None),
            0b1010 | 0b1011 => {}
            0b0111 | 0b1111 => self.with_vectors(it),
            // The scalable vectors can size a frame.
            _ => return None,
        }
        Some(())
    }

    fn with_constant(&mut self, it: Instruction, pc: u64) {
        let bits = width(it);
        let value = match it.field(23, 3) {
            0 | 1 => return self.write(it, 0, it.relative_address(pc)),
            2 => {
                let constant = u64::from(it.field(10, 12)) << (12 * it.field(22, 1));
                return self.add(it, self.frame.get(it.register(5)), Some(constant), true);
            }
            4 => {
                return self.logic(it, pattern(it.bit(22), it.field(16, 6), it.field(10, 6)), true);
            }
            5 => {
                let place = 16 * it.field(21, 2);
                let part = u64::from(it.field(5, 16)) << place;
                match it.field(29, 2) {
                    0 => Some(!part),
                    2 => Some(part),
                    _ => self.read(it, 0).map(|old| old & !(0xffff << place) | part),
                }
            }
            6 => {
                let (kind, places) = (it.field(29, 2), (it.field(16, 6), it.field(10, 6)));
                let old = if kind == 1 { self.read(it, 0) } else { Some(0) };
                self.read(it, 5)
                    .zip(old)
                    .and_then(|(value, old)| bit_field(value, old, kind, places, bits))
            }
            _ => None,
        };
        self.write(it, 0, value.map(|value| value & ones(bits)));
    }

    fn with_registers(&mut self, it: Instruction) {
        let (bits, second) = (width(it), self.read(it, 16));
        let moved = second.map(|value| shifted(value, it.field(22, 2), it.field(10, 6), bits));
        let is_so = self.flags.map(|flags| holds(it.field(12, 4), flags));
        match (it.bit(28), it.field(21, 4)) {
            (false, 0..=7) => {
                self.logic(it, moved.map(|value| if it.bit(21) { !value } else { value }), false)
            }
            (false, _) if !it.bit(21) => self.add(it, self.read(it, 5), moved, false),
            (false, _) => {
                // gcc has the size of the frames that an exception skips in x4 or x5.
                self.is_landing |= it.is(0xfffe_03ff, 0x8b24_03ff);
                let second =
                    second.map(|value| extended(value, it.field(13, 3)) << it.field(10, 3));
                self.add(it, self.frame.get(it.register(5)), second, true);
            }
            (true, 0b0010) => {
                let second = if it.bit(11) { Some(it.field(16, 5).into()) } else { second };
                let compared =
                    self.read(it, 5).zip(second).map(|(a, b)| sum(a, b, it.bit(30), bits).1);
                self.flags = is_so
                    .and_then(|is_so| if is_so { compared } else { Some(it.field(0, 4) as u8) });
            }
            (true, 0b0100) => {
                let other = second.map(|value| {
                    if it.bit(30) { !value } else { value }.wrapping_add(it.bit(10).into())
                });
                let chosen = is_so.and_then(|is_so| if is_so { self.read(it, 5) } else { other });
                self.write(it, 0, chosen.map(|value| value & ones(bits)));
            }
            _ => {
                self.flags = self.flags.filter(|_| !it.bit(29));
                self.write(it, 0, None);
            }
        }
    }

    fn with_vectors(&mut self, it: Instruction) {
        let is_scalar = it.is(0x5f20_0000, 0x1e20_0000);
        if is_scalar && (it.field(10, 4) == 0b1000 || it.field(10, 2) == 0b01) {
            self.flags = None;
        }
        let converts = is_scalar && it.field(10, 6) == 0 && ![2, 3, 7].contains(&it.field(16, 3));
        let converts_fixed = it.is(0x5f26_0000, 0x1e00_0000);
        if converts || converts_fixed || it.is(0xbfe0_ec00, 0x0e00_2c00) {
            self.write(it, 0, None);
        }
    }

    /// With `reaches_stack`, register 31 is the stack pointer, unless the flags are set.
    fn add(&mut self, it: Instruction, a: Option<u64>, b: Option<u64>, reaches_stack: bool) {
        let result = a.zip(b).map(|(a, b)| sum(a, b, it.bit(30), width(it)));
        self.finish(it, result, it.bit(29), reaches_stack);
    }

    fn logic(&mut self, it: Instruction, b: Option<u64>, reaches_stack: bool) {
        let (kind, bits) = (it.field(29, 2), width(it));
        let value = self
            .read(it, 5)
            .zip(b)
            .map(|(a, b)| [a & b, a | b, a ^ b, a & b][kind as usize] & ones(bits));
        self.finish(
            it,
            value.map(|value| (value, flags_of(value, bits))),
            kind == 3,
            reaches_stack,
        );
    }

    fn finish(
        &mut self,
        it: Instruction,
        result: Option<(u64, u8)>,
        sets_flags: bool,
        reaches_stack: bool,
    ) {
        let (value, flags) = result.unzip();
        self.flags = if sets_flags { flags } else { self.flags };
        match reaches_stack && !sets_flags {
            true => self.frame.set(it.register(0), value),
            false => self.write(it, 0, value),
        }
    }

    fn transfer(&mut self, memory: &impl Memory, it: Instruction, pc: u64) -> Option<()> {
        let (base, is_vector) = (self.frame.get(it.register(5)), it.bit(26));
        match it.field(27, 3) {
            0b011 if it.is_literal_load() && !is_vector && it.field(30, 2) != 3 => {
                let (address, size) =
                    (pc.wrapping_add_signed(4 * it.signed(5, 19)), 4 << it.field(30, 1));
                self.load(memory, it, 0, Some(address), (size, it.bit(31).then_some(64)));
            }
            0b011 if it.is_literal_load() => {}
            0b101 => {
                let size = 4 << if is_vector { it.field(30, 2) } else { it.field(31, 1) };
                let moved =
                    base.map(|base| base.wrapping_add_signed(it.signed(15, 7) * size as i64));
                let address = if it.field(23, 2) == 1 { base } else { moved };
                for (field, address) in
                    [(0, address), (10, address.map(|it| it.wrapping_add(size as u64)))]
                {
                    match it.bit(22) {
                        true if is_vector => {}
                        true => {
                            self.load(memory, it, field, address, (size, it.bit(30).then_some(64)))
                        }
                        false => self.store(it, field, address, size)?,
                    }
                }
                if it.bit(23) {
                    self.frame.set(it.register(5), moved);
                }
            }
            0b111 if it.bit(24) || !it.bit(21) || it.field(10, 2) == 2 => {
                self.transfer_one(memory, it, base)?
            }
            // Whole structures of vectors.
            _ if is_vector => self.frame.set(it.register(5), base.filter(|_| !it.bit(23))),
            // The ordered and the atomic ones. In a store, the first field is only read.
            kind => {
                if kind == 0b001 && !it.bit(22) {
                    self.write(it, 16, None);
                } else {
                    [0, 16]
                        .into_iter()
                        .take(if kind == 0b001 { 2 } else { 1 })
                        .for_each(|field| self.write(it, field, None));
                }
            }
        }
        Some(())
    }

    fn transfer_one(
        &mut self,
        memory: &impl Memory,
        it: Instruction,
        base: Option<u64>,
    ) -> Option<()> {
        let (is_vector, kind) = (it.bit(26), it.field(22, 2));
        let scale = if is_vector && it.bit(23) { 4 } else { it.field(30, 2) };
        let distance = match (it.bit(24), it.bit(21)) {
            (true, _) => Some(u64::from(it.field(10, 12)) << scale),
            (_, true) => self
                .read(it, 16)
                .map(|index| extended(index, it.field(13, 3)) << (scale * it.field(12, 1))),
            _ => Some(it.signed(12, 9) as u64),
        };
        let moved = base.zip(distance).map(|(base, distance)| base.wrapping_add(distance));
        let moves_base = !it.bit(24) && !it.bit(21) && it.bit(10);
        let (address, size) = (if moves_base && !it.bit(11) { base } else { moved }, 1 << scale);
        match kind {
            0 | 2 if kind == 0 || is_vector => self.store(it, 0, address, size)?,
            // The second is a hint to the cache.
            _ if is_vector || kind == 2 && size == 8 => {}
            _ => self.load(
                memory,
                it,
                0,
                address,
                (size, [None, None, Some(64), Some(32)][kind as usize]),
            ),
        }
        if moves_base {
            self.frame.set(it.register(5), moved);
        }
        Some(())
    }

    /// `signed` is the width that its sign fills.
    fn load(
        &mut self,
        memory: &impl Memory,
        it: Instruction,
        field: u32,
        address: Option<u64>,
        (size, signed): (usize, Option<u32>),
    ) {
        let mut bytes = [0; 8];
        let is_read =
            address.and_then(|address| self.writes.read(memory, address, bytes.get_mut(..size)?));
        let value = is_read.map(|()| u64::from_le_bytes(bytes));
        self.write(
            it,
            field,
            value.map(|value| {
                signed.map_or(value, |bits| sign_extended(value, 8 * size as u32) & ones(bits))
            }),
        );
        if it.register(field) == LINK {
            self.link_slot = address.unwrap_or(0);
        }
    }

    fn store(
        &mut self,
        it: Instruction,
        field: u32,
        address: Option<u64>,
        size: usize,
    ) -> Option<()> {
        let value = self.read(it, field).filter(|_| !it.bit(26));
        address.map_or(Some(()), |address| self.writes.add(address, size, value))
    }

    /// Here and below, register 31 is zero.
    fn read(&self, it: Instruction, field: u32) -> Option<u64> {
        if it.register(field) == SP { Some(0) } else { self.frame.get(it.register(field)) }
    }

    fn write(&mut self, it: Instruction, field: u32, value: Option<u64>) {
        if it.register(field) != SP {
            self.frame.set(it.register(field), value);
        }
    }
}

fn width(it: Instruction) -> u32 {
    if it.bit(31) { 64 } else { 32 }
}

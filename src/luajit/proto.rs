//! Prototypes: a Lua function's code and debug information.

use super::Memory;
use super::bytecode::Instruction;
use super::heap::Heap;

/// Variable names below this byte stand for a `for` loop's hidden variables.
const FIRST_NAME_BYTE: u8 = 7;

pub struct Proto<'a, M> {
    pub heap: Heap<'a, M>,
    pub address: u64,
}

impl<M> Clone for Proto<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Proto<'_, M> {}

impl<'a, M: Memory> Heap<'a, M> {
    #[inline(always)]
    pub fn proto(self, address: u64) -> Proto<'a, M> {
        Proto { heap: self, address }
    }
}

impl<M: Memory> Proto<'_, M> {
    #[inline(always)]
    fn code(self) -> u64 {
        self.address + self.heap.layout.objects.proto_size
    }

    #[inline(always)]
    pub fn instruction_count(self) -> Option<u32> {
        self.heap.memory.u32(self.address + self.heap.layout.objects.proto_instructions)
    }

    /// The index of the running instruction, given that `pc` points just past it.
    #[inline(always)]
    pub fn position(self, pc: u64) -> Option<u32> {
        let next = pc.checked_sub(self.code())? / 4;
        (next <= self.instruction_count()?.into()).then(|| next.saturating_sub(1) as u32)
    }

    pub(super) fn instruction(self, position: u32) -> Option<Instruction> {
        self.heap.memory.u32(self.code() + u64::from(position) * 4).map(Instruction)
    }

    /// The address and length of its bytecode, without the header.
    pub(super) fn body(self) -> Option<(u64, usize)> {
        Some((self.code() + 4, self.instruction_count()?.checked_sub(1)? as usize * 4))
    }

    /// The address and length of its numeric constants.
    pub(super) fn numbers(self) -> Option<(u64, usize)> {
        let objects = &self.heap.layout.objects;
        let count = self.heap.memory.u32(self.address + objects.proto_constant_count + 4)?;
        Some((self.heap.reference(self.address + objects.proto_constants)?, count as usize * 8))
    }

    /// The string that names its chunk.
    pub fn chunk(self) -> Option<u64> {
        self.heap.reference(self.address + self.heap.layout.objects.proto_chunk)
    }

    pub fn first_line(self) -> Option<u32> {
        self.heap.memory.u32(self.address + self.heap.layout.objects.proto_first_line)
    }

    /// Whether it is one of the builtins that are written in Lua, whose chunk name is their own.
    pub fn is_builtin(self) -> bool {
        self.first_line() == Some(u32::MAX)
    }

    /// Whether more than one function has been made of it, which the top three of its flags count.
    pub fn has_many_closures(self) -> bool {
        self.flags().is_none_or(|flags| flags >> 5 > 1)
    }

    fn flags(self) -> Option<u8> {
        self.heap.memory.u8(self.address + self.heap.layout.objects.proto_chunk - 3)
    }

    /// Whether `jit.off` covers it.
    pub(super) fn is_switched_off(self) -> Option<bool> {
        Some(self.flags()? & 0x08 != 0)
    }

    pub(super) fn has_blacklisted_code(self) -> Option<bool> {
        Some(self.flags()? & 0x10 != 0)
    }

    /// Tables 0, 1 and 2 hold lines, upvalue names and variable names. Stripped code has none.
    #[inline]
    fn debug_table(self, index: u64) -> Option<u64> {
        let objects = &self.heap.layout.objects;
        let field = self.address + objects.proto_lines + index * objects.reference;
        self.heap.reference(field).filter(|&table| table != 0)
    }

    pub fn has_lines(self) -> bool {
        self.debug_table(0).is_some()
    }

    /// The line of the instruction before `pc`.
    pub fn line(self, pc: u64) -> Option<u32> {
        let memory = self.heap.memory;
        let (lines, first) = (self.debug_table(0)?, self.first_line()?);
        let Some(index) = self.position(pc)?.checked_sub(1).map(u64::from) else {
            return Some(first);
        };
        let span = memory.u32(self.address + self.heap.layout.objects.proto_first_line + 4)?;
        first.checked_add(match span {
            ..0x100 => memory.u8(lines + index)?.into(),
            0x100..0x1_0000 => memory.u16(lines + index * 2)?.into(),
            _ => memory.u32(lines + index * 4)?,
        })
    }

    /// A collected constant: a string, a template table or a child prototype.
    pub(super) fn constant(self, index: u32) -> Option<u64> {
        let objects = &self.heap.layout.objects;
        if index >= self.heap.memory.u32(self.address + objects.proto_constant_count)? {
            return None;
        }
        let constants = self.heap.reference(self.address + objects.proto_constants)?;
        self.heap.reference(constants.checked_sub((u64::from(index) + 1) * objects.reference)?)
    }

    /// The address and length of an upvalue's name.
    pub(super) fn upvalue_name(self, index: u32) -> Option<(u64, usize)> {
        let mut name = self.debug_table(1)?;
        for _ in 0..index {
            name += self.c_string_length(name)? as u64 + 1;
        }
        Some((name, self.c_string_length(name)?))
    }

    /// The address and length of the name of the variable that `slot` holds at `position`.
    pub(super) fn variable_name(self, position: u32, mut slot: u32) -> Option<(u64, usize)> {
        let mut cursor = self.debug_table(2)?;
        let mut start = 0_u32;
        loop {
            let name = match self.heap.memory.u8(cursor)? {
                0 => return None,
                1..FIRST_NAME_BYTE => None,
                _ => Some((cursor, self.c_string_length(cursor)?)),
            };
            cursor += name.map_or(0, |(_, length)| length as u64) + 1;
            start = start.checked_add(self.uleb(&mut cursor)?).filter(|&s| s <= position)?;
            if position - start < self.uleb(&mut cursor)? {
                let Some(below) = slot.checked_sub(1) else { return name };
                slot = below;
            }
        }
    }

    fn c_string_length(self, address: u64) -> Option<usize> {
        let mut bytes = (address..).take(4096).map_while(|at| self.heap.memory.u8(at));
        bytes.position(|byte| byte == 0)
    }

    fn uleb(self, cursor: &mut u64) -> Option<u32> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let byte = self.heap.memory.u8(*cursor)?;
            *cursor += 1;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

//! The blocks that make up an object, as the collector counts them when it frees it.

use arrayvec::ArrayVec;

use super::shape::Shape;
use crate::luajit::Memory;
use crate::luajit::heap::SLOT;
use crate::luajit::layout::kind;

pub const NODE: u64 = 24;

/// An address and a length.
pub type Block = (u64, u64);
pub type Blocks = ArrayVec<Block, 3>;

pub struct Table {
    pub array: Block,
    pub nodes: Block,
}

/// One entry of the table of C types.
pub struct CType {
    pub info: u32,
    size: u32,
    pub name: u64,
}

impl CType {
    pub const STRUCT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    const LAST_WITH_SIZE: u32 = 5;
    const ATTRIBUTE: u32 = 8;

    pub fn class(&self) -> u32 {
        self.info >> 28
    }
}

impl Shape {
    #[inline]
    pub fn blocks<M: Memory>(&self, memory: &M, object: u64, kind: u8) -> Option<Blocks> {
        let (heap, objects) = (self.heap(memory), &self.layout.objects);
        let number = |offset| memory.u32(object + offset).map(u64::from);
        let after_kind = |offset| memory.u8(object + objects.kind + offset);
        let mut blocks = Blocks::new();
        let own = match kind {
            kind::STRING => {
                let (strings, length) = (self.layout.strings, number(self.layout.strings.length)?);
                let is_rounded = strings.length == self.pick(20, 16);
                strings.header + if is_rounded { (length + 4) & !3 } else { length + 1 }
            }
            kind::TABLE => {
                let (Table { array, nodes }, within) =
                    (self.table(memory, object)?, after_kind(2)?);
                blocks.extend((within as i8 <= 0 && array.1 > 0).then_some(array));
                blocks.extend((nodes.1 > 0).then_some(nodes));
                self.pick(64, 32) + u64::from(within & 0x7f) * SLOT
            }
            kind::FUNCTION => match (after_kind(1)?, u64::from(after_kind(2)?)) {
                (0, upvalues) => objects.function_upvalues + upvalues * objects.reference,
                (_, upvalues) => objects.function_pointer + 8 + upvalues * SLOT,
            },
            kind::UPVALUE => self.pick(48, 24),
            kind::PROTO => number(objects.proto_constant_count + 8)?,
            kind::THREAD => {
                blocks.push((
                    heap.reference(object + objects.thread_stack)?,
                    number(objects.thread_cframe + 8)? * SLOT,
                ));
                // The main one is part of the VM's own block.
                if object == self.place.main_thread {
                    0
                } else {
                    self.place.global - self.place.main_thread
                }
            }
            kind::TRACE => self.trace_bytes(memory, object)?.0,
            kind::CDATA => {
                return self.cdata(memory, object).map(|block| [block].into_iter().collect());
            }
            kind::USERDATA => {
                blocks.extend(self.buffer(memory, object));
                self.pick(48, 24) + number(self.pick(24, 12))?
            }
            _ => return None,
        };
        blocks.push((object, own));
        Some(blocks)
    }

    #[inline]
    pub fn table<M: Memory>(&self, memory: &M, table: u64) -> Option<Table> {
        let (heap, objects) = (self.heap(memory), &self.layout.objects);
        let length = u64::from(memory.u32(table + objects.table_mask - 4)?);
        let mask = u64::from(memory.u32(table + objects.table_mask)?);
        Some(Table {
            array: (heap.reference(table + self.pick(16, 8))?, length * SLOT),
            nodes: (
                heap.reference(table + objects.table_nodes)?,
                if mask == 0 { 0 } else { (mask + 1) * NODE },
            ),
        })
    }

    /// And the size of each of its snapshots. It ends with their map.
    pub fn trace_bytes<M: Memory>(&self, memory: &M, trace: u64) -> Option<(u64, u64)> {
        let (heap, objects) = (self.heap(memory), &self.layout.objects);
        let (snapshots, map) = (
            heap.pointer(trace + objects.trace_ir + 16)?,
            heap.pointer(trace + objects.trace_ir + 24)?,
        );
        let counts = u64::from(memory.u32(trace + objects.trace_ir + 12)?);
        let is_wide =
            map.checked_sub(snapshots)? == 12 * u64::from(memory.u16(trace + objects.kind + 1)?);
        let (entries, snapshot) = if is_wide { (counts, 12) } else { (counts >> 16, 8) };
        Some(((map + 4 * entries).checked_sub(trace)?, snapshot))
    }

    fn cdata<M: Memory>(&self, memory: &M, object: u64) -> Option<Block> {
        const HAS_OWN_LENGTH: u8 = 0x80;
        let objects = &self.layout.objects;
        if memory.u8(object + objects.kind - 1)? & HAS_OWN_LENGTH != 0 {
            let before = memory.u64(object.checked_sub(8)?)?;
            return Some((
                object.checked_sub(before & 0xffff)?,
                (before >> 16 & 0xffff) + (before >> 32),
            ));
        }
        let of_type = self.c_type(memory, memory.u16(object + objects.kind + 1)?)?;
        let size = if of_type.class() <= CType::LAST_WITH_SIZE { of_type.size.into() } else { 8 };
        Some((object, self.pick(16, 8) + size))
    }

    /// Without its attributes.
    pub fn c_type<M: Memory>(&self, memory: &M, mut id: u16) -> Option<CType> {
        let table = self.heap(memory).pointer(self.c_types?)?;
        for _ in 0..16 {
            let entry = table + u64::from(id) * self.pick(24, 16);
            let name = self.heap(memory).reference(entry + self.pick(16, 12))?;
            let found = CType { info: memory.u32(entry)?, size: memory.u32(entry + 4)?, name };
            if found.class() != CType::ATTRIBUTE {
                return Some(found);
            }
            id = found.info as u16;
        }
        None
    }

    pub fn is_buffer<M: Memory>(&self, memory: &M, userdata: u64) -> bool {
        const BUFFER: u8 = 3;
        memory.u8(userdata + self.layout.objects.kind + 1) == Some(BUFFER)
    }

    /// That of a `string.buffer`, unless it is borrowed.
    fn buffer<M: Memory>(&self, memory: &M, userdata: u64) -> Option<Block> {
        const IS_NOT_OWN: u8 = 6;
        let (heap, fields) = (self.heap(memory), userdata + self.pick(48, 24));
        (self.is_buffer(memory, userdata) && memory.u8(fields + 24)? & IS_NOT_OWN == 0)
            .then_some(())?;
        let (end, start) = (heap.pointer(fields + 8)?, heap.pointer(fields + 16)?);
        Some((start, end.checked_sub(start)?))
    }
}

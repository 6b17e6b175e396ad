//! A finished trace's IR.

use super::bounded::Bounded;
use crate::luajit::Memory;
use crate::luajit::heap::Heap;
use crate::luajit::layout::{Compiler, Snapshots};

/// References count from here. Constants and literal operands are below.
pub const BIAS: u32 = 0x8000;
/// More values than any exit hands on.
pub const MOST_LIVE: usize = 512;

/// The operations whose numbers hold in every LuaJIT 2.1.
pub mod op {
    pub const NOP: u8 = 12;
    pub const LOOP: u8 = 17;
    pub const PHI: u8 = 19;
    pub const RENAME: u8 = 20;
    pub const BAND: u8 = 33;
    pub const BOR: u8 = 34;
    pub const BXOR: u8 = 35;
    pub const BSHL: u8 = 36;
    pub const BROR: u8 = 40;
    pub const ADD: u8 = 41;
    pub const SUB: u8 = 42;
    pub const MUL: u8 = 43;
    pub const DIV: u8 = 44;
    pub const MOD: u8 = 45;
    pub const POW: u8 = 46;
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub operands: [u16; 2],
    pub op: u8,
    kind: u8,
    register: u8,
    spill: u8,
}

impl Instruction {
    #[inline]
    fn read(memory: &impl Memory, ir: u64, index: u16) -> Option<Self> {
        let [a, b, c, d, kind, op, register, spill] =
            memory.array(ir + (u64::from(BIAS) + u64::from(index)) * 8)?;
        let operands = [u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d])];
        Some(Self { operands, op, kind, register, spill })
    }

    fn value_type(self) -> u8 {
        self.kind & 0x1f
    }

    pub fn is_float(self) -> bool {
        matches!(self.value_type(), 13 | 14)
    }

    pub fn is_table(self) -> bool {
        self.value_type() == 11
    }

    pub fn is_guard(self) -> bool {
        self.kind & 0x80 != 0
    }

    /// Whether the assembler found a use for its result.
    pub fn is_used(self) -> bool {
        self.register & 0x80 == 0 || (self.spill != 0 && !self.is_sunk())
    }

    /// An allocation, or a store into one, that is put off until the trace exits.
    pub fn is_sunk(self) -> bool {
        matches!(self.register, 253 | 254)
    }
}

#[derive(Debug, Default)]
pub struct Ir {
    /// The first, at `BIAS`, names the parent trace.
    pub instructions: Bounded<Instruction>,
    /// The index at which each snapshot starts to hold. A guard leaves by that snapshot's exit.
    pub snapshots: Bounded<u16>,
}

impl Ir {
    /// For traces up to this [`size`]. Allocates.
    pub fn make_room(&mut self, size: usize) {
        self.instructions.make_room(size);
        self.snapshots.make_room(size);
    }

    /// `trace` is the address of the trace's object.
    pub fn read<M: Memory>(&mut self, heap: Heap<M>, shape: Snapshots, trace: u64) -> Option<()> {
        let (memory, objects) = (heap.memory, &heap.layout.objects);
        let (address, length) = (heap.pointer(trace + objects.trace_ir)?, length(heap, trace)?);
        self.instructions.clear();
        for index in 0..length {
            self.instructions.push(Instruction::read(memory, address, index)?)?;
        }
        let first_snapshot = heap.pointer(trace + objects.trace_ir + 16)?;
        let first_reference = first_snapshot + if shape == Snapshots::Wide { 4 } else { 2 };
        self.snapshots.clear();
        for number in 0..snapshot_count(heap, shape, trace)? {
            let reference = memory.u16(first_reference + u64::from(number) * shape as u64)?;
            let index = reference.checked_sub(BIAS as u16).filter(|&index| index <= length)?;
            self.snapshots.push(index)?;
        }
        self.snapshots.is_sorted().then_some(())
    }

    pub fn operand(&self, instruction: Instruction, which: usize) -> Option<Instruction> {
        self.instructions
            .get(usize::from(instruction.operands[which]).checked_sub(BIAS as usize)?)
            .copied()
    }
}

fn length<M: Memory>(heap: Heap<M>, trace: u64) -> Option<u16> {
    let end = heap.memory.u32(trace + heap.layout.objects.kind + 3)?;
    end.checked_sub(BIAS).filter(|&length| length <= BIAS).map(|length| length as u16)
}

/// How many instructions a trace has, or snapshots if those are more.
#[inline]
pub fn size<M: Memory>(heap: Heap<M>, shape: Snapshots, trace: u64) -> Option<usize> {
    Some(length(heap, trace)?.max(snapshot_count(heap, shape, trace)?).into())
}

/// The trace that this one branches from, or 0, and the exit.
pub fn parent<M: Memory>(heap: Heap<M>, trace: u64) -> Option<[u16; 2]> {
    let address = heap.pointer(trace + heap.layout.objects.trace_ir)?;
    Some(Instruction::read(heap.memory, address, 0)?.operands)
}

pub fn snapshot_count<M: Memory>(heap: Heap<M>, shape: Snapshots, trace: u64) -> Option<u16> {
    let objects = &heap.layout.objects;
    heap.memory.u16(match shape {
        Snapshots::Wide => trace + objects.kind + 1,
        Snapshots::Narrow => trace + objects.trace_ir + 12,
    })
}

/// The indexes of the instructions whose values a trace hands on at an exit, in order. A few
/// numbers that mean nothing follow.
pub fn live_at_exit<M: Memory>(
    heap: Heap<M>,
    shape: Snapshots,
    trace: u64,
    exit: u16,
) -> Option<impl Iterator<Item = u16>> {
    let (memory, objects) = (heap.memory, &heap.layout.objects);
    let entry_number = |address| match shape {
        Snapshots::Wide => memory.u32(address),
        Snapshots::Narrow => memory.u16(address).map(u32::from),
    };
    let entry_count = trace + objects.trace_ir + if shape == Snapshots::Wide { 12 } else { 14 };
    let snapshot = heap.pointer(trace + objects.trace_ir + 16)? + u64::from(exit) * shape as u64;
    let is_last = exit.checked_add(1)? >= snapshot_count(heap, shape, trace)?;
    let end = entry_number(if is_last { entry_count } else { snapshot + shape as u64 })?;
    let entries = heap.pointer(trace + objects.trace_ir + 24)?;
    let references = (entry_number(snapshot)?..end)
        .take(MOST_LIVE)
        .map_while(move |at| memory.u16(entries + u64::from(at) * 4));
    Some(references.filter_map(|reference| reference.checked_sub(BIAS as u16)))
}

/// Completes `compiler` from a trace that stores a new key in a new table.
pub fn learn_from_trace<M: Memory>(
    heap: Heap<M>,
    compiler: Compiler,
    trace: u64,
) -> Option<Compiler> {
    [Snapshots::Wide, Snapshots::Narrow].into_iter().find_map(|snapshots| {
        let mut ir = Ir::default();
        ir.make_room(size(heap, snapshots, trace)?);
        ir.read(heap, snapshots, trace)?;
        let (new_table, new_key) = learn_operations(&ir)?;
        Some(Compiler { new_table, new_key, snapshots, ..compiler })
    })
}

/// The numbers of TNEW and NEWREF.
fn learn_operations(ir: &Ir) -> Option<(u8, u8)> {
    let new_table = ir.instructions.iter().filter(|i| i.is_table()).map(|i| i.op).max()?;
    let hash_store = new_table.checked_sub(6)?;
    let new_key = ir.instructions.iter().filter(|i| i.op == hash_store).find_map(|&store| {
        ir.operand(store, 0)
            .filter(|&key| ir.operand(key, 0).is_some_and(|table| table.op == new_table))
    })?;
    let is_plausible =
        (50..70).contains(&new_key.op) && new_table < 100 && ir.snapshots.first() == Some(&1);
    is_plausible.then_some((new_table, new_key.op))
}

//! A finished trace's IR.

use super::align::align;
use crate::luajit::Memory;
use crate::luajit::heap::Heap;
use crate::luajit::layout::{Compiler, Snapshots};

/// References count from here. Constants and literal operands are below.
pub const BIAS: u32 = 0x8000;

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

pub struct Ir {
    /// The first, at `BIAS`, names the parent trace.
    pub instructions: Vec<Instruction>,
    /// The index at which each snapshot starts to hold. A guard leaves by that snapshot's exit.
    pub snapshots: Vec<usize>,
}

impl Ir {
    /// `trace` is the address of the trace's object.
    pub fn read<M: Memory>(heap: Heap<M>, shape: Snapshots, trace: u64) -> Option<Self> {
        let (memory, objects) = (heap.memory, &heap.layout.objects);
        let address = heap.pointer(trace + objects.trace_ir)?;
        let end = memory.u32(trace + objects.kind + 3).filter(|&end| end <= 2 * BIAS)?;
        let instructions = (BIAS..end).map(|reference| {
            let [a, b, c, d, kind, op, register, spill] =
                memory.array(address + u64::from(reference) * 8)?;
            let operands = [u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d])];
            Some(Instruction { operands, op, kind, register, spill })
        });
        let first_snapshot = heap.pointer(trace + objects.trace_ir + 16)?;
        let first_reference = first_snapshot + if shape == Snapshots::Wide { 4 } else { 2 };
        let snapshots = (0..snapshot_count(heap, shape, trace)?).map(|number| {
            let reference = memory.u16(first_reference + u64::from(number) * shape as u64)?;
            Some(u32::from(reference).checked_sub(BIAS).filter(|&index| BIAS + index <= end)?
                as usize)
        });
        let snapshots =
            snapshots.collect::<Option<Vec<_>>>().filter(|snapshots| snapshots.is_sorted())?;
        Some(Self { instructions: instructions.collect::<Option<_>>()?, snapshots })
    }

    /// The trace that this one branches from, or 0, and the exit.
    pub fn parent(&self) -> [u16; 2] {
        self.instructions.first().map_or([0, 0], |base| base.operands)
    }

    pub fn operand(&self, instruction: Instruction, which: usize) -> Option<Instruction> {
        self.instructions
            .get(usize::from(instruction.operands[which]).checked_sub(BIAS as usize)?)
            .copied()
    }

    /// For each instruction, the recorded one that it stands for. The optimizer copies a loop's
    /// body in order, leaving out what does not change from one round to the next.
    pub fn originals(&self) -> Vec<Option<usize>> {
        let all = &self.instructions;
        let recorded =
            all.iter().position(|instruction| instruction.op == op::LOOP).unwrap_or(all.len());
        let is_real =
            |&index: &usize| !matches!(all[index].op, op::NOP | op::LOOP | op::PHI | op::RENAME);
        let (body, copy): (Vec<_>, Vec<_>) =
            (1..all.len()).filter(is_real).partition(|&index| index < recorded);
        // The copy can hold a few conversions that the body lacks.
        const SLACK: usize = 16;
        let left_out = body.len().saturating_sub(copy.len());
        let band = |at: usize| {
            at.saturating_sub(SLACK).min(body.len())..(at + left_out + SLACK).min(body.len())
        };
        let bands: Vec<_> = (0..copy.len()).map(band).collect();
        let matches = align(&bands, |c, b| self.likeness(all[copy[c]], all[body[b]]));

        let mut originals: Vec<_> =
            (0..all.len()).map(|index| (index < recorded).then_some(index)).collect();
        if let Some(matches) = matches {
            let mut last = matches.iter().flatten().next().copied();
            for (&index, matched) in copy.iter().zip(matches) {
                last = matched.or(last);
                originals[index] = last.map(|at| body[at]);
            }
        }
        originals
    }

    #[inline]
    fn likeness(&self, copy: Instruction, original: Instruction) -> u32 {
        if copy.op != original.op {
            return 0;
        }
        let operand_likeness =
            |which: usize| match (self.operand(copy, which), self.operand(original, which)) {
                _ if copy.operands[which] == original.operands[which] => 3,
                (Some(a), Some(b)) if a.op == b.op => 2 + u32::from(a.operands[1] == b.operands[1]),
                (Some(_), Some(_)) => 1,
                _ => 0,
            };
        2 + operand_likeness(0)
            + operand_likeness(1)
            + u32::from(copy.is_sunk() == original.is_sunk())
    }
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
) -> Option<Vec<usize>> {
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
        .take(512)
        .map_while(|at| memory.u16(entries + u64::from(at) * 4));
    Some(
        references
            .filter_map(|reference| usize::from(reference).checked_sub(BIAS as usize))
            .collect(),
    )
}

/// Completes `compiler` from a trace that stores a new key in a new table.
pub fn learn_from_trace<M: Memory>(
    heap: Heap<M>,
    compiler: Compiler,
    trace: u64,
) -> Option<Compiler> {
    [Snapshots::Wide, Snapshots::Narrow].into_iter().find_map(|snapshots| {
        let (new_table, new_key) = learn_operations(&Ir::read(heap, snapshots, trace)?)?;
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

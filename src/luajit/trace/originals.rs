//! Matches the optimizer's copy of a loop's body to the instructions that were recorded. The copy
//! is in order, and leaves out what does not change from one round to the next.

use super::align::Aligner;
use super::bounded::Bounded;
use super::ir::{Instruction, Ir, op};

/// The copy can hold a few conversions that the body lacks.
const SLACK: usize = 16;

#[derive(Debug, Default)]
pub struct Originals {
    /// The indexes of the body's instructions, and then of the copy's.
    real: Bounded<u16>,
    by_index: Bounded<Option<u16>>,
}

impl Originals {
    /// Allocates.
    pub fn make_room(&mut self, aligner: &mut Aligner, instructions: usize) {
        self.real.make_room(instructions);
        self.by_index.make_room(instructions);
        aligner.make_room(instructions, instructions);
    }

    /// The recorded instruction that the one at `index` stands for.
    pub fn get(&self, index: u16) -> Option<u16> {
        *self.by_index.get(usize::from(index))?
    }

    /// `None` for a loop that is too large, whose copy then has no originals.
    pub fn find(&mut self, aligner: &mut Aligner, ir: &Ir) -> Option<()> {
        let all = &ir.instructions[..];
        let at = |index: u16| all[usize::from(index)];
        let recorded = all.iter().position(|it| it.op == op::LOOP).unwrap_or(all.len()) as u16;
        let indexes = 0..all.len() as u16;
        self.by_index.refill(indexes.clone().map(|index| (index < recorded).then_some(index)))?;
        let is_real =
            |&index: &u16| !matches!(at(index).op, op::NOP | op::LOOP | op::PHI | op::RENAME);
        self.real.refill(indexes.skip(1).filter(is_real))?;
        let (body, copy) = self.real.split_at(self.real.partition_point(|&it| it < recorded));
        let left_out = body.len().saturating_sub(copy.len());
        let band = |at: usize| {
            at.saturating_sub(SLACK).min(body.len())..(at + left_out + SLACK).min(body.len())
        };
        let score = |c: usize, b: usize| likeness(ir, at(copy[c]), at(body[b]));
        let matches = aligner.align((0..copy.len()).map(band), score)?;
        let mut last = matches.clone().flatten().next();
        for (&index, matched) in copy.iter().zip(matches) {
            last = matched.or(last);
            self.by_index[usize::from(index)] = last.map(|at| body[at]);
        }
        Some(())
    }
}

#[inline(always)]
fn likeness(ir: &Ir, copy: Instruction, original: Instruction) -> u32 {
    if copy.op != original.op {
        return 0;
    }
    let operand_likeness =
        |which: usize| match (ir.operand(copy, which), ir.operand(original, which)) {
            _ if copy.operands[which] == original.operands[which] => 3,
            (Some(a), Some(b)) if a.op == b.op => 2 + u32::from(a.operands[1] == b.operands[1]),
            (Some(_), Some(_)) => 1,
            _ => 0,
        };
    2 + operand_likeness(0) + operand_likeness(1) + u32::from(copy.is_sunk() == original.is_sunk())
}

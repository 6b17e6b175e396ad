//! Finds the IR instruction behind each stretch of a trace's machine code.
//!
//! The assembler keeps the IR's order. Calls, guards and arithmetic can be told in both, and the
//! code between two such landmarks prepares the second.

use super::align::Aligner;
use super::bounded::Bounded;
use super::ir::{Instruction, Ir, op};
use crate::luajit::Memory;
use crate::luajit::arch::{Found, Mark, machine_code};
use crate::luajit::heap::Trace;
use crate::luajit::layout::Compiler;

/// A landmark that an IR instruction may have left.
#[derive(Clone, Copy, Debug)]
struct Expected {
    index: u16,
    snapshot: u16,
    mark: Mark,
    weight: u32,
}

/// Allocations are charged by their calls, so those outweigh all else.
const SURE_CALL: u32 = 64;
const POSSIBLE_CALL: u32 = 8;
const EXIT: u32 = 3;
const ARITHMETIC: u32 = 2;

/// No instruction that is a landmark is shorter.
const SHORTEST: usize = 2;

#[derive(Debug, Default)]
pub struct Landmarks {
    code: Bounded<u8>,
    found: Bounded<Found>,
    expected: Bounded<Expected>,
    /// The exits that are in order, each with its place in `found`.
    exits: Bounded<(u16, u32)>,
}

impl Landmarks {
    /// For traces of so many IR instructions, and bytes of code. Allocates.
    pub fn make_room(&mut self, aligner: &mut Aligner, instructions: usize, bytes: usize) {
        self.code.make_room(bytes);
        self.found.make_room(bytes / SHORTEST);
        self.expected.make_room(2 * instructions);
        self.exits.make_room(bytes / SHORTEST);
        aligner.make_room(2 * instructions, bytes / SHORTEST);
    }

    /// `exit_to` tells which exit has been patched to lead to the side trace at an address.
    pub fn find(
        &mut self,
        memory: &impl Memory,
        trace: &Trace,
        exit_to: impl Fn(u64) -> Option<u16>,
    ) -> Option<()> {
        self.code.resize((trace.code.end - trace.code.start) as usize, 0)?;
        memory.read(trace.code.start, &mut self.code)?;
        self.found.resize(self.code.len() / SHORTEST, (Mark::Call, 0))?;
        let exit = |target| exit_to(target).or_else(|| machine_code::exit(memory, target));
        let code = (trace.code.start, &self.code[..]);
        let count = machine_code::landmarks(trace.number, code, exit, &mut self.found)?;
        self.found.truncate(count);
        Some(())
    }

    /// Gives `take` the offset at which each stretch ends, and its instruction. `None` for a trace
    /// that is too large.
    pub fn line_up(
        &mut self,
        aligner: &mut Aligner,
        (compiler, ir): (&Compiler, &Ir),
        mut take: impl FnMut(u32, u16) -> Option<()>,
    ) -> Option<()> {
        self.expect(compiler, ir)?;
        self.attempt(aligner, &mut take).unwrap_or_else(|| {
            // A very long stretch with no guard is lined up by its calls alone.
            self.found.retain(|(mark, _)| matches!(mark, Mark::Call | Mark::Exit(_)));
            self.expected.retain(|expected| matches!(expected.mark, Mark::Call | Mark::Exit(_)));
            self.attempt(aligner, &mut take)?
        })
    }

    /// An instruction's code lies after every exit of an earlier snapshot, and before any of a later.
    fn attempt(
        &mut self,
        aligner: &mut Aligner,
        take: &mut impl FnMut(u32, u16) -> Option<()>,
    ) -> Option<Option<()>> {
        let (expected, found, exits) = (&self.expected[..], &self.found[..], &mut self.exits);
        exits.clear();
        for (at, &(mark, _)) in found.iter().enumerate().rev() {
            if let Mark::Exit(number) = mark
                && exits.last().is_none_or(|&(later, _)| number <= later)
            {
                exits.push((number, at as u32))?;
            }
        }
        exits.reverse();
        let band = |&Expected { snapshot, .. }: &Expected| {
            let earlier = &exits[..exits.partition_point(|&(number, _)| number < snapshot)];
            let later = &exits[exits.partition_point(|&(number, _)| number <= snapshot)..];
            earlier.last().map_or(0, |&(_, at)| at as usize + 1)
                ..later.first().map_or(found.len(), |&(_, at)| at as usize)
        };
        let score = |e: usize, f: usize| {
            if expected[e].mark == found[f].0 { expected[e].weight } else { 0 }
        };
        let matches = aligner.align(expected.iter().map(band), score)?;
        let mut pairs = expected.iter().zip(matches).filter_map(|(it, at)| Some((it, at?)));
        Some(pairs.try_for_each(|(expected, at)| take(found[at].1, expected.index)))
    }

    fn expect(&mut self, compiler: &Compiler, ir: &Ir) -> Option<()> {
        self.expected.clear();
        for (index, &instruction) in (0..).zip(&*ir.instructions).filter(|(_, i)| !i.is_sunk()) {
            let snapshots = ir.snapshots.partition_point(|&start| start <= index);
            let snapshot = snapshots.saturating_sub(1) as u16;
            let call = call_weight(compiler, instruction);
            let mut add =
                |mark, weight| self.expected.push(Expected { index, snapshot, mark, weight });
            if let Some(weight) = call {
                add(Mark::Call, weight)?;
            }
            if let Some(mark) = arithmetic(compiler, instruction).filter(|_| instruction.is_used())
            {
                add(mark, ARITHMETIC)?;
            }
            // Allocations count as guards, and have no exit.
            if instruction.is_guard() && instruction.op != op::LOOP && call.is_none() {
                add(Mark::Exit(snapshot), EXIT)?;
            }
        }
        Some(())
    }
}

/// Later operations have moved between releases, but keep their distance from the two that the
/// probe finds.
fn call_weight(compiler: &Compiler, instruction: Instruction) -> Option<u32> {
    let if_used = |weight| instruction.is_used().then_some(weight);
    let from_new_table = i32::from(instruction.op) - i32::from(compiler.new_table);
    match (instruction.op, from_new_table) {
        (op, _) if op == compiler.new_key => Some(SURE_CALL),
        // OBAR, STRTO, CALLS and CALLXS have effects.
        (_, 8 | 13 | 17 | 18) => Some(SURE_CALL),
        // SNEW to CNEWI, BUFPUT, BUFSTR, TOSTR, and CALLN to CALLL.
        (_, -2..=3 | 5 | 6 | 12 | 14..=16) => {
            if_used(SURE_CALL).or(instruction.is_guard().then_some(1))
        }
        // ALEN, where there is one.
        (_, -8) if !instruction.is_guard() => if_used(SURE_CALL),
        (op::MOD | op::POW, _) => if_used(SURE_CALL),
        (op::DIV, _) if !instruction.is_float() => if_used(SURE_CALL),
        // FPMATH: rounding and square roots are mostly instructions.
        (op, _) if op == compiler.new_key - 7 => {
            if_used(if instruction.operands[1] > 3 { POSSIBLE_CALL } else { 1 })
        }
        _ => None,
    }
}

fn arithmetic(compiler: &Compiler, instruction: Instruction) -> Option<Mark> {
    Some(match (instruction.op, instruction.is_float()) {
        (op::ADD, true) => Mark::FloatAdd,
        (op::SUB, true) => Mark::FloatSubtract,
        (op::MUL, true) => Mark::FloatMultiply,
        (op::DIV, true) => Mark::FloatDivide,
        (op::ADD | op::SUB, _) => Mark::Add,
        (op::MUL, _) => Mark::Multiply,
        (op::BAND, _) => Mark::And,
        (op::BOR, _) => Mark::Or,
        (op::BXOR, _) => Mark::Xor,
        (op::BSHL..=op::BROR, _) => Mark::Shift,
        (op, _) if op == compiler.new_table + 10 => Mark::Convert,
        // TOBIT adds a bias.
        (op, _) if op == compiler.new_table + 11 => Mark::FloatAdd,
        (op, is_float) => match compiler.new_key.checked_sub(op)? {
            // MULOV, SUBOV and ADDOV; FPMATH, MAX and MIN.
            4 => Mark::Multiply,
            5 | 6 => Mark::Add,
            7..=9 if is_float => Mark::FloatOther,
            _ => return None,
        },
    })
}

//! Finds the IR instruction behind each stretch of a trace's machine code.
//!
//! The assembler keeps the IR's order. Calls, guards and arithmetic can be told in both, and the
//! code between two such landmarks prepares the second.

use super::align::align;
use super::ir::{Instruction, Ir, op};
use crate::luajit::Memory;
use crate::luajit::arch::{Found, Mark, machine_code};
use crate::luajit::heap::Trace;
use crate::luajit::layout::Compiler;

/// A landmark that an IR instruction may have left.
struct Expected {
    index: usize,
    snapshot: usize,
    mark: Mark,
    weight: u32,
}

/// Allocations are charged by their calls, so those outweigh all else.
const SURE_CALL: u32 = 64;
const POSSIBLE_CALL: u32 = 8;
const EXIT: u32 = 3;
const ARITHMETIC: u32 = 2;

/// The offset at which each stretch ends, and its instruction.
pub fn spans(
    memory: &impl Memory,
    compiler: &Compiler,
    ir: &Ir,
    trace: &Trace,
) -> Option<Vec<(u32, usize)>> {
    let mut found = machine_code::landmarks(memory, trace.number, &trace.code)?;
    let mut expected = expect(compiler, ir);
    let matches = line_up(&expected, &found).or_else(|| {
        // A very long stretch with no guard is lined up by its calls alone.
        found.retain(|(mark, _)| matches!(mark, Mark::Call | Mark::Exit(_)));
        expected.retain(|expected| matches!(expected.mark, Mark::Call | Mark::Exit(_)));
        line_up(&expected, &found)
    })?;
    let pairs = expected.iter().zip(matches);
    Some(pairs.filter_map(|(expected, at)| Some((found[at?].1, expected.index))).collect())
}

/// An instruction's code lies after every exit of an earlier snapshot, and before any of a later.
fn line_up(expected: &[Expected], found: &[Found]) -> Option<Vec<Option<usize>>> {
    let mut exits: Vec<(usize, usize)> = Vec::new();
    for (at, &(mark, _)) in found.iter().enumerate().rev() {
        if let Mark::Exit(number) = mark
            && exits.last().is_none_or(|&(later, _)| number <= later)
        {
            exits.push((number, at));
        }
    }
    exits.reverse();
    let band = |expected: &Expected| {
        let earlier = &exits[..exits.partition_point(|&(number, _)| number < expected.snapshot)];
        let later = &exits[exits.partition_point(|&(number, _)| number <= expected.snapshot)..];
        earlier.last().map_or(0, |&(_, at)| at + 1)
            ..later.first().map_or(found.len(), |&(_, at)| at)
    };
    let bands: Vec<_> = expected.iter().map(band).collect();
    align(&bands, |e, f| if expected[e].mark == found[f].0 { expected[e].weight } else { 0 })
}

fn expect(compiler: &Compiler, ir: &Ir) -> Vec<Expected> {
    let mut expected = Vec::new();
    for (index, &instruction) in ir.instructions.iter().enumerate().filter(|(_, i)| !i.is_sunk()) {
        let snapshot = ir.snapshots.partition_point(|&start| start <= index).saturating_sub(1);
        let call = call_weight(compiler, instruction);
        let mut add = |mark, weight| expected.push(Expected { index, snapshot, mark, weight });
        if let Some(weight) = call {
            add(Mark::Call, weight);
        }
        if let Some(mark) = arithmetic(compiler, instruction).filter(|_| instruction.is_used()) {
            add(mark, ARITHMETIC);
        }
        // Allocations count as guards, and have no exit.
        if instruction.is_guard() && instruction.op != op::LOOP && call.is_none() {
            add(Mark::Exit(snapshot), EXIT);
        }
    }
    expected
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

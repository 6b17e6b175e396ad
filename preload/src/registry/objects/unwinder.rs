//! Goes from a native frame to its caller's, and never by a guess. Signal-safe, once it is made.

use std::ops::Range;

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::arch::{Emulator, caller_by_code, follows_call, passes_result_on};
use ljprof_core::luajit::walk::{NativeFrame, Step};

use super::remembered::{Remembered, Return, Rule};
use super::rules::{self, Found};
use super::table::Table;
use crate::sys::arch;
use crate::sys::elf::unwind::UnwindInfo;

/// No function has a larger frame.
const LARGEST_FRAME: u64 = 8 << 20;

/// Remembers what it has found, by address.
pub struct Unwinder {
    /// That of the table which it was found in.
    generation: u64,
    context_end: u64,
    known: Remembered,
}

impl Unwinder {
    pub fn new() -> Self {
        Emulator::prepare();
        NativeFrame::note_unsigned_bits(arch::unsigned_bits());
        Self { generation: 0, context_end: arch::context_end(), known: Remembered::new() }
    }

    #[inline]
    pub fn step(&mut self, table: &Table, memory: &impl Memory, frame: &mut NativeFrame) -> Step {
        if self.generation != table.generation {
            self.generation = table.generation;
            self.known.clear();
        }
        match self.rule_of(frame) {
            Some(Rule::Root) => return Step::Root,
            Some(Rule::Lost) => return Step::Lost,
            // Nearly every frame is a plain one, with a caller that has been seen before.
            Some(Rule::Plain(rule)) if !rule.lands_exceptions => {
                if let Some((pc, sp)) = rule.place(memory, frame)
                    && is_near(frame, sp)
                    && self.known.caller(pc).is_some_and(|it| it.why == Some(Return::Call))
                {
                    rule.go_to((pc, sp), memory, frame);
                    return Step::Caller;
                }
            }
            _ => {}
        }
        self.unusual_step(table, memory, frame)
    }

    #[inline(always)]
    fn rule_of(&self, frame: &NativeFrame) -> Option<&Rule> {
        match frame.is_running {
            true => self.known.leaf(frame.registers.pc),
            false => self.known.caller(frame.registers.pc)?.rule.as_ref(),
        }
    }

    /// `code` is where the rule holds.
    fn remember(&mut self, frame: &NativeFrame, code: Range<u64>, rule: Rule) {
        match frame.is_running {
            true => self.known.add_leaf(frame.registers.pc, code, rule),
            false => self.known.caller_mut(frame.registers.pc).rule = Some(rule),
        }
    }

    fn look_up(
        &mut self,
        table: &Table,
        memory: &impl Memory,
        frame: &NativeFrame,
    ) -> Option<Found> {
        if let Some(&Rule::Plain(rule)) = self.rule_of(frame) {
            return Some(Found::Plain(rule, 0..0));
        }
        let address = frame.address();
        let (info, bias) = unwind_info(table, memory, address)?;
        let found = rules::find(&info, address - bias, memory, frame)?;
        match &found {
            Found::Plain(rule, code) => {
                self.remember(frame, bias + code.start..bias + code.end, Rule::Plain(*rule))
            }
            Found::Root => self.remember(frame, address..address + 1, Rule::Root),
            Found::Caller(_) => {}
        }
        Some(found)
    }

    #[inline(never)]
    fn unusual_step(
        &mut self,
        table: &Table,
        memory: &impl Memory,
        frame: &mut NativeFrame,
    ) -> Step {
        if let Some(interrupt) = arch::interrupted_by_signal(memory, frame.registers) {
            *frame = NativeFrame::interrupted(interrupt.pc, interrupt.general);
            return Step::OtherStack;
        }
        let found = self.look_up(table, memory, frame);
        let is_hopeless = found.is_none() && !frame.is_running;
        let lands_exceptions =
            matches!(found, Some(Found::Plain(rule, _)) if rule.lands_exceptions);
        let caller = match found {
            Some(Found::Plain(rule, _)) => rule.caller(memory, frame),
            Some(Found::Root) => return Step::Root,
            Some(Found::Caller(caller)) => Some(caller),
            None => None,
        };
        // Tables are often wrong for a few instructions of code that was written by hand.
        let step = caller
            .and_then(|caller| self.go_to(caller, table, memory, frame))
            .or_else(|| self.go_to(caller_by_code(memory, frame)?, table, memory, frame));
        if step.is_none() && is_hopeless {
            // musl has no tables. It gives the result of `main`, or of a thread, to a function that ends it.
            let pc = frame.registers.pc;
            let is_root =
                table.find(pc).is_some_and(|it| it.is_musl()) && passes_result_on(memory, pc);
            self.known.caller_mut(pc).rule = Some(if is_root { Rule::Root } else { Rule::Lost });
            return if is_root { Step::Root } else { Step::Lost };
        }
        match step {
            Some(Step::Caller) if lands_exceptions => Step::CallerOfThrow,
            _ => step.unwrap_or(Step::Lost),
        }
    }

    /// Makes `frame` its `caller`, if that can be one.
    #[inline]
    fn go_to(
        &mut self,
        caller: NativeFrame,
        table: &Table,
        memory: &impl Memory,
        frame: &mut NativeFrame,
    ) -> Option<Step> {
        let pc = caller.registers.pc;
        if self.context_end != 0 && pc.wrapping_sub(self.context_end) < arch::CONTEXT_END_BYTES {
            let linked = linked_context(memory, &caller);
            let Some(linked) = linked.filter(|it| follows_call(memory, it.registers.pc)) else {
                return Some(Step::Detached);
            };
            *frame = linked;
            return Some(Step::OtherStack);
        }
        let is_near = is_near(frame, caller.registers.sp);
        if pc == 0 || !caller.is_running && matches!(self.why(table, memory, pc)?, Return::Bottom) {
            return is_near.then_some(Step::Root);
        }
        *frame = caller;
        Some(if is_near && !caller.is_running { Step::Caller } else { Step::OtherStack })
    }

    #[inline]
    fn why(&mut self, table: &Table, memory: &impl Memory, pc: u64) -> Option<Return> {
        let known = self.known.caller(pc).and_then(|caller| caller.why);
        let why = known.or_else(|| explain_return(table, memory, pc))?;
        self.known.caller_mut(pc).why = Some(why);
        Some(why)
    }
}

#[inline(always)]
fn is_near(frame: &NativeFrame, callers_sp: u64) -> bool {
    // A function that has yet to save its return address can have no frame at all.
    (u64::from(frame.link().is_none())..LARGEST_FRAME)
        .contains(&callers_sp.wrapping_sub(frame.registers.sp))
}

fn linked_context(memory: &impl Memory, frame: &NativeFrame) -> Option<NativeFrame> {
    let (registers, preserved) = arch::linked_context(memory, frame.get(arch::LINK_REGISTER.0)?)?;
    let mut linked = NativeFrame::new(registers, false);
    for (number, value) in NativeFrame::PRESERVED.into_iter().zip(preserved) {
        linked.set(number, value);
    }
    Some(linked)
}

#[cold]
fn explain_return(table: &Table, memory: &impl Memory, pc: u64) -> Option<Return> {
    if follows_call(memory, pc) || memory.array(pc) == Some(arch::SIGNAL_RETURN) {
        return Some(Return::Call);
    }
    let (info, bias) = unwind_info(table, memory, pc)?;
    let entry = info.entry_at(pc - bias)?;
    if entry.is_signal_trampoline() {
        return Some(Return::Call);
    }
    (entry.initial_address() == pc - bias).then_some(Return::Bottom)
}

/// That of the object at `address`, and the object's bias.
fn unwind_info(
    table: &Table,
    memory: &impl Memory,
    address: u64,
) -> Option<(UnwindInfo<'static>, u64)> {
    let object = table.find(address).filter(|object| object.is_intact(memory))?;
    Some((object.unwind_info?, object.bias))
}

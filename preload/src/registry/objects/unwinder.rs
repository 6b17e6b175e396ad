//! Goes from a native frame to its caller's, and never by a guess. Signal-safe, once it is made.

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::arch::{Emulator, caller_by_code, follows_call};
use ljprof_core::luajit::walk::{NativeFrame, Step};

use super::rules::{self, Found, PlainRule};
use super::table::Table;
use crate::sys::arch;
use crate::sys::elf::unwind::UnwindInfo;

const REMEMBERED: usize = 509;

#[derive(Clone, Copy)]
enum Rule {
    Plain(PlainRule),
    Root,
    /// Neither a table nor the code tells.
    Lost,
}

/// Why an address can be on a stack as one to return to.
#[derive(Clone, Copy)]
enum Return {
    Call,
    /// The start of a function, which whoever made the stack has put at its bottom.
    Bottom,
}

/// Remembers what it has found, by address.
pub struct Unwinder {
    /// That of the table which it was found in.
    generation: u64,
    rules: [Option<(u64, Rule)>; REMEMBERED],
    returns: [Option<(u64, Return)>; REMEMBERED],
    context_end: u64,
}

impl Unwinder {
    pub fn new() -> Self {
        Emulator::prepare();
        let context_end = arch::context_end();
        Self { generation: 0, rules: [None; REMEMBERED], returns: [None; REMEMBERED], context_end }
    }

    pub fn step(&mut self, table: &Table, memory: &impl Memory, frame: &mut NativeFrame) -> Step {
        if std::mem::replace(&mut self.generation, table.generation) != table.generation {
            self.rules.fill(None);
            self.returns.fill(None);
        }
        let address = frame.address();
        let known = &mut self.rules[address as usize % REMEMBERED];
        let found = match *known {
            Some((at, Rule::Plain(rule))) if at == address => Some(Found::Plain(rule)),
            Some((at, Rule::Root)) if at == address => return Step::Root,
            Some((at, Rule::Lost)) if at == address => return Step::Lost,
            _ => unwind_info(table, memory, address)
                .and_then(|(info, bias)| rules::find(&info, address - bias, memory, frame)),
        };
        let is_hopeless = found.is_none() && !frame.is_running;
        let lands_exceptions = matches!(found, Some(Found::Plain(rule)) if rule.lands_exceptions);
        let caller = match found {
            Some(Found::Plain(rule)) => {
                *known = Some((address, Rule::Plain(rule)));
                rule.caller(memory, frame)
            }
            Some(Found::Root) => {
                *known = Some((address, Rule::Root));
                return Step::Root;
            }
            Some(Found::Caller(caller)) => Some(caller),
            None => None,
        };
        // Tables are often wrong for a few instructions of code that was written by hand.
        let step = caller
            .and_then(|caller| self.go_to(caller, table, memory, frame))
            .or_else(|| self.go_to(caller_by_code(memory, frame)?, table, memory, frame));
        if step.is_none() && is_hopeless {
            self.rules[address as usize % REMEMBERED] = Some((address, Rule::Lost));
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
        /// No function has a larger frame.
        const LARGEST_FRAME: u64 = 8 << 20;
        let pc = caller.registers.pc;
        if self.context_end != 0 && pc.wrapping_sub(self.context_end) < arch::CONTEXT_END_BYTES {
            let linked = linked_context(memory, &caller);
            let Some(linked) = linked.filter(|it| follows_call(memory, it.registers.pc)) else {
                return Some(Step::Detached);
            };
            *frame = linked;
            return Some(Step::OtherStack);
        }
        let size = caller.registers.sp.wrapping_sub(frame.registers.sp);
        let is_near = (1..LARGEST_FRAME).contains(&size);
        if pc == 0 || !caller.is_running && matches!(self.why(table, memory, pc)?, Return::Bottom) {
            return is_near.then_some(Step::Root);
        }
        *frame = caller;
        Some(if is_near && !caller.is_running { Step::Caller } else { Step::OtherStack })
    }

    #[inline]
    fn why(&mut self, table: &Table, memory: &impl Memory, pc: u64) -> Option<Return> {
        let known = &mut self.returns[pc as usize % REMEMBERED];
        if known.is_none_or(|(at, _)| at != pc) {
            *known = Some((pc, explain_return(table, memory, pc)?));
        }
        known.map(|(_, why)| why)
    }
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
    if follows_call(memory, pc) {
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

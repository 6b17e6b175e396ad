//! What an object's unwind table says of one instruction, and the caller that gives. Signal-safe.

use std::ops::Range;

use gimli::{
    CfaRule, EhFrame, Encoding, EndianSlice, Evaluation, EvaluationResult, EvaluationStorage,
    LittleEndian, Location, Piece, Register, RegisterRule, UnwindContext, UnwindContextStorage,
    UnwindExpression, UnwindTableRow, Value,
};
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::arch::caller_by_code;
use ljprof_core::luajit::walk::NativeFrame;

use crate::sys::arch::{EXCEPTION_REGISTER, ReturnRule};
use crate::sys::elf::unwind::UnwindInfo;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Has gimli work on the stack.
struct Fixed;

impl UnwindContextStorage<usize> for Fixed {
    type Rules = [(Register, RegisterRule<usize>); 40];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl<'a> EvaluationStorage<Bytes<'a>> for Fixed {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 1];
    type Result = [Piece<Bytes<'a>>; 1];
}

/// Nearly every frame: the caller's stack pointer is an offset from a register, and the return
/// address and the saved registers lie below that.
#[derive(Clone, Copy)]
pub struct PlainRule {
    base: u16,
    offset: i32,
    pub lands_exceptions: bool,
    returns: ReturnRule,
    /// Where each preserved register is saved, or 0.
    saved: [i16; NativeFrame::PRESERVED.len()],
}

#[allow(clippy::large_enum_variant, reason = "the signal handler cannot box it")]
pub enum Found {
    /// With the addresses in the file that it holds for.
    Plain(PlainRule, Range<u64>),
    /// By a rule that is not plain. It is running if a signal has interrupted it.
    Caller(NativeFrame),
    Root,
}

impl PlainRule {
    fn of(row: &UnwindTableRow<usize, Fixed>) -> Option<Self> {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let rule = |number| row.register(Register(number));
        let returns = ReturnRule::of(rule(NativeFrame::RETURN))
            .filter(|_| rule(NativeFrame::SP).is_none())?;
        let mut saved = [0; NativeFrame::PRESERVED.len()];
        for (saved, number) in saved.iter_mut().zip(NativeFrame::PRESERVED) {
            match rule(number) {
                None | Some(RegisterRule::SameValue) => {}
                Some(RegisterRule::Offset(at)) if at != 0 => *saved = at.try_into().ok()?,
                Some(_) => return None,
            }
        }
        let lands_exceptions = row.register(EXCEPTION_REGISTER).is_some();
        Some(Self {
            base: register.0,
            offset: offset.try_into().ok()?,
            lands_exceptions,
            returns,
            saved,
        })
    }

    /// The caller's `pc` and `sp`.
    #[inline(always)]
    pub fn place(&self, memory: &impl Memory, frame: &NativeFrame) -> Option<(u64, u64)> {
        let sp = frame.get(self.base)?.checked_add_signed(self.offset.into())?;
        let pc = self.returns.slot(sp).map_or_else(|| frame.link(), |slot| memory.u64(slot))?;
        Some((NativeFrame::unsigned(pc), sp))
    }

    /// Makes `frame` its caller's, which is at that place.
    #[inline(always)]
    pub fn go_to(&self, (pc, sp): (u64, u64), memory: &impl Memory, frame: &mut NativeFrame) {
        frame.return_to(pc);
        frame.registers.sp = sp;
        frame.set_return_slot(self.returns.slot(sp).unwrap_or(0));
        for (&at, number) in self.saved.iter().zip(NativeFrame::PRESERVED) {
            if at != 0 {
                frame.set(number, memory.u64(sp.wrapping_add_signed(at.into())));
            }
        }
    }

    pub fn caller(&self, memory: &impl Memory, frame: &NativeFrame) -> Option<NativeFrame> {
        let mut caller = *frame;
        self.go_to(self.place(memory, frame)?, memory, &mut caller);
        Some(caller)
    }
}

/// `address` is that of `frame` in the file. `None` if there is no entry, or it cannot be followed.
#[inline(never)]
pub fn find(
    info: &UnwindInfo,
    address: u64,
    memory: &impl Memory,
    frame: &NativeFrame,
) -> Option<Found> {
    let (entry, section) = (info.entry_at(address)?, info.section());
    let mut context = UnwindContext::<usize, Fixed>::new_in();
    let row = entry.unwind_info_for_address(&section, &info.bases(), &mut context, address).ok()?;
    let return_rule = row.register(Register(NativeFrame::RETURN));
    let return_rule = return_rule.or(ReturnRule::HAS_DEFAULT.then_some(RegisterRule::SameValue));
    let Some(return_rule) = return_rule.filter(|rule| *rule != RegisterRule::Undefined) else {
        return Some(Found::Root);
    };
    // No function begins with a frame of its own, so this entry is only true during its calls.
    let is_framed = matches!(row.cfa(), CfaRule::RegisterAndOffset { register, .. } if register.0 != NativeFrame::SP);
    if frame.link().is_some()
        && is_framed
        && row.start_address() == entry.initial_address()
        && let Some(caller) = caller_by_code(memory, frame)
    {
        return Some(Found::Caller(caller));
    }
    if let Some(rule) = PlainRule::of(row) {
        return Some(Found::Plain(rule, row.start_address()..row.end_address()));
    }
    let evaluator = Evaluator { section, encoding: entry.cie().encoding(), memory, frame };
    let cfa = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            frame.get(register.0)?.wrapping_add_signed(offset)
        }
        CfaRule::Expression(expression) => evaluator.evaluate(expression, None)?,
    };
    let mut caller = *frame;
    caller.return_to(NativeFrame::unsigned(evaluator.restore(
        NativeFrame::RETURN,
        &return_rule,
        cfa,
    )?));
    if let RegisterRule::Offset(at) = return_rule {
        caller.set_return_slot(cfa.wrapping_add_signed(at));
    }
    caller.registers.sp = cfa;
    for (register, rule) in row.registers() {
        caller.set(register.0, evaluator.restore(register.0, rule, cfa));
    }
    caller.is_running = entry.is_signal_trampoline();
    Some(Found::Caller(caller))
}

struct Evaluator<'a, M> {
    section: EhFrame<Bytes<'a>>,
    encoding: Encoding,
    memory: &'a M,
    frame: &'a NativeFrame,
}

impl<M: Memory> Evaluator<'_, M> {
    fn restore(&self, number: u16, rule: &RegisterRule<usize>, cfa: u64) -> Option<u64> {
        match *rule {
            RegisterRule::SameValue => self.frame.get(number),
            RegisterRule::Offset(offset) => self.memory.u64(cfa.wrapping_add_signed(offset)),
            RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(offset)),
            RegisterRule::Register(other) => self.frame.get(other.0),
            RegisterRule::Expression(at) => self.memory.u64(self.evaluate(at, Some(cfa))?),
            RegisterRule::ValExpression(value) => self.evaluate(value, Some(cfa)),
            _ => None,
        }
    }

    fn evaluate(&self, expression: UnwindExpression<usize>, cfa: Option<u64>) -> Option<u64> {
        let code = expression.get(&self.section).ok()?.0;
        let mut evaluation = Evaluation::<_, Fixed>::new_in(code, self.encoding);
        evaluation.set_max_iterations(64);
        cfa.inspect(|&cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.frame.get(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.memory.u64(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}

//! Where and why the JIT compiler left code to the interpreter. Allocates.

use super::ir::{self, BIAS};
use super::reasons::{self as why, number};
pub use super::reasons::{Bearing, Reason};
use super::recorder::{Running, TraceRecorder};
use super::texts::Texts;
use crate::event::{Function, Text};
use crate::jit::{Barrier, Limit};
use crate::luajit::Memory;
use crate::luajit::arch::SHARED_EXITS;
use crate::luajit::bytecode::{self, Instruction};
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::{Heap, SLOT};
use crate::luajit::names::CHUNK_NAME_BYTES;
use crate::luajit::proto::Proto;

/// A function and its running line. A builtin has only its number, or, if it is written in Lua,
/// the name of its chunk.
pub type Place = (Function, u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setback {
    pub kind: Kind,
    /// For an exit that is given up, the start of its root trace.
    pub start: Place,
    /// The functions that the trace had inlined, from its base up.
    pub stack: Vec<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Abort(&'static str),
    Barrier(Barrier),
}

impl Setback {
    /// `start` is a prototype and one of its instructions, and `frames` are leaf first.
    pub(super) fn new<M: Memory>(
        kind: Kind,
        (heap, definitions, texts): (Heap<M>, &Definitions, &mut Texts),
        (proto, start): (u64, u64),
        frames: &[(Running, u64)],
    ) -> Option<Self> {
        let stack = frames.iter().rev().filter_map(|&(frame, _)| match frame {
            Running::Lua { proto, pc } => place(heap.proto(proto), pc, definitions, texts),
            Running::Builtin(number) => {
                Some((Function::Builtin { name: Text::default(), number: number.into() }, 0))
            }
        });
        let stack = stack.collect();
        Some(Self { kind, start: place(heap.proto(proto), start + 4, definitions, texts)?, stack })
    }
}

/// The recorder has just raised an error, which is on top of the stack. `None` if it only tries again.
pub(super) fn reason<M: Memory>(recorder: &TraceRecorder<M>, in_builtin: bool) -> Option<Reason> {
    let (heap, objects) = (recorder.heap, &recorder.heap.layout.objects);
    // A thread's `top` follows its `base`, and both are whole pointers even without GC64.
    let top = heap.pointer(recorder.thread + objects.thread_base + 8)?;
    let number = error_number(heap.memory.u64(top.checked_sub(SLOT)?)?, objects.gc64);
    let usual = why::REASONS.get(number).copied().unwrap_or(why::UNKNOWN)?;
    Some(closer_reason(recorder, number, in_builtin).unwrap_or(usual))
}

/// It is an integer in a build with two kinds of number. What is no number reads as NaN, and so as 0.
fn error_number(value: u64, gc64: bool) -> usize {
    let is_integer = if gc64 { (value as i64 >> 47) == !13 } else { value >> 32 == 0xfffe_ffff };
    if is_integer { value as u32 as usize } else { f64::from_bits(value) as usize }
}

/// LuaJIT has one number for several causes, with remedies of their own.
fn closer_reason<M: Memory>(
    recorder: &TraceRecorder<M>,
    number: usize,
    in_builtin: bool,
) -> Option<Reason> {
    let (heap, trace) = (recorder.heap, recorder.state());
    let op = || heap.memory.u32(recorder.pc()?).map(|bits| Instruction(bits).op());
    let limit = |limit| recorder.parameters()?.limit(limit);
    match number {
        number::TOO_LONG => {
            let constants = heap.memory.u32(trace + heap.layout.objects.trace_ir + 8)?;
            let instructions = recorder.moment()?.next_reference;
            if instructions.saturating_sub(BIAS + 1) > limit(Limit::MaxRecord)? {
                why::TOO_MANY_INSTRUCTIONS
            } else if BIAS.saturating_sub(constants) > limit(Limit::MaxIrConst)? {
                why::TOO_MANY_CONSTANTS
            } else {
                why::LONG_FORMAT.filter(|_| in_builtin)
            }
        }
        number::TOO_MANY_EXITS => {
            let exits = ir::snapshot_count(heap, recorder.compiler.snapshots, trace)?;
            why::PAST_MOST_EXITS.filter(|_| SHARED_EXITS.is_some_and(|most| exits > most))
        }
        number::BLACKLISTED => why::CALLS_BACK.filter(|_| in_builtin),
        number::UNSUPPORTED_BYTECODE => why::unsupported(op()?),
        number::UNROLLING => {
            let is_loop = bytecode::LOOPS.contains(&op()?) || op()? == bytecode::ITERN;
            why::TAIL_CALLS.filter(|_| in_builtin || !is_loop)
        }
        number::NO_CODE_MEMORY => {
            if recorder.parameters()?.is_full()? {
                why::CODE_IS_FULL
            } else {
                why::CODE_REFUSED
            }
        }
        _ => None,
    }
}

fn place<M: Memory>(
    proto: Proto<M>,
    pc: u64,
    definitions: &Definitions,
    texts: &mut Texts,
) -> Option<Place> {
    let (address, length) = proto.heap.string(proto.chunk()?)?;
    let chunk = texts.read(proto.heap.memory, address, length.min(CHUNK_NAME_BYTES))?;
    if proto.is_builtin() {
        return Some((Function::Builtin { name: chunk, number: 0 }, 0));
    }
    let name = texts.share(definitions.name(proto).unwrap_or_default());
    Some((
        Function::Lua { name, chunk, line: proto.first_line()?, marks: definitions.marks(proto) },
        proto.line(pc).unwrap_or(0),
    ))
}

#[cfg(test)]
mod tests {
    use super::error_number;

    #[test]
    fn an_error_is_a_float_an_integer_or_no_number() {
        for (gc64, integer, string) in
            [(true, !13 << 47, !4 << 47), (false, 0xfffe_ffff << 32, !4 << 32)]
        {
            let values = [7.0_f64.to_bits(), integer | 7, string | 7];
            assert_eq!(values.map(|value| error_number(value, gc64)), [7, 7, 0]);
        }
    }
}

//! Why the JIT compiler gave up on a trace, in words. Allocates.

use self::Bearing::{Cause, Indirect, Routine};
use super::NodeFunction;
use super::watch::TraceRecorder;
use crate::event::{Function, Text};
use crate::luajit::Memory;
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::SLOT;
use crate::luajit::proto::Proto;

/// A function and its running line.
pub type Place = (Function, u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Abort {
    pub start: Place,
    /// The Lua functions that the trace had inlined, from its base up.
    pub stack: Vec<Place>,
    /// The number of the builtin that the last of them was calling.
    pub builtin: Option<u8>,
    pub reason: &'static str,
}

/// How much an abort says about why code stays in the interpreter, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bearing {
    /// It will happen again, until the program or a limit changes.
    Cause,
    /// The trace ran into code that is not compiled, for reasons of its own.
    Indirect,
    /// Healthy programs have these, and a later try mostly succeeds.
    Routine,
}

#[derive(Clone, Copy)]
pub struct Reason {
    /// Captures hold this text, and reports find the rest by it.
    text: &'static str,
    pub bearing: Bearing,
    /// The standard remedy, if there is one.
    pub hint: Option<&'static str>,
}

impl Reason {
    pub fn find(text: &[u8]) -> Option<Self> {
        let mut all = REASONS.into_iter().flatten().chain((0..=u8::MAX).filter_map(unsupported));
        all.find(|reason| reason.text.as_bytes() == text)
    }
}

const fn reason(bearing: Bearing, text: &'static str) -> Option<Reason> {
    Some(Reason { text, bearing, hint: None })
}

const fn curable(text: &'static str, hint: &'static str) -> Option<Reason> {
    Some(Reason { text, bearing: Cause, hint: Some(hint) })
}

const SPLIT: &str = "split the loop's body into shorter loops";

/// By LuaJIT's numbers, which hold in every 2.1. With `None` it only tries again.
const REASONS: [Option<Reason>; 35] = [
    reason(Cause, "an error was raised, or a debug hook ran"),
    reason(Routine, "the trace would be too short"),
    curable(
        "the trace would be too long (maxrecord)",
        "shorten the path, or raise the limit: jit.opt.start('maxrecord=16000')",
    ),
    curable("the inlined calls need too many stack slots", "use fewer locals or nested calls"),
    curable(
        "the trace would have too many exits (maxsnap)",
        "use fewer branches, or raise the limit: jit.opt.start('maxsnap=2000')",
    ),
    reason(Indirect, "the compiler has given up on this code (blacklisted)"),
    None,
    reason(Cause, "an operation cannot be compiled"),
    reason(Routine, "the loop ended while it was being recorded"),
    reason(Indirect, "an inner loop is not compiled yet"),
    curable(
        "a loop's types keep changing, or it would be unrolled too often",
        "keep each variable to one type, or raise the limit: jit.opt.start('loopunroll=60')",
    ),
    reason(Cause, "a builtin got an argument of the wrong type"),
    curable("the JIT is switched off for this function", "look for a jit.off that covers it"),
    curable("recursion would be inlined too deeply", "turn the recursion into a loop"),
    None,
    reason(Cause, "a builtin cannot be compiled with these arguments"),
    reason(Routine, "a return to this kind of caller cannot be compiled"),
    reason(Cause, "a table is stored into with a nil or NaN key"),
    reason(Cause, "a metamethod is missing"),
    reason(Cause, "a chain of __index or __newindex is too long"),
    curable(
        "a table that mixes sparse and dense keys cannot be compiled",
        "fill the array from 1 up, or size it first with table.new",
    ),
    reason(Routine, "an FFI symbol has not been looked up yet"),
    curable(
        "this FFI conversion cannot be compiled",
        "make the object or callback once, outside the hot path, and set fields one by one",
    ),
    curable("an FFI call of this type cannot be compiled", "pass and return structs by pointer"),
    reason(Routine, "a check in the trace would always fail"),
    curable("too many variables change in the loop", SPLIT),
    curable("a variable's type keeps changing in the loop", "keep each variable to one type"),
    curable(
        "there is no memory for machine code (maxmcode)",
        "raise the limit, in KiB: jit.opt.start('maxmcode=40960')",
    ),
    curable(
        "the machine code would be too long",
        "shorten the path, or raise the limit, in KiB: jit.opt.start('sizemcode=256')",
    ),
    None,
    curable("too many values would be spilled from registers", SPLIT),
    reason(Cause, "registers could not be allocated"),
    reason(Cause, "an instruction cannot be assembled"),
    reason(Cause, "the loop's variables are shuffled in too complex a way"),
    reason(Cause, "the registers of a side trace cannot be matched to its parent's"),
];
const UNSUPPORTED_BYTECODE: usize = 7;
const UNKNOWN: Option<Reason> = reason(Cause, "a reason that ljprof does not know");

fn unsupported(op: u8) -> Option<Reason> {
    match op {
        38 => reason(Cause, "concatenation (CAT) cannot be compiled"),
        50 => curable(
            "closing an upvalue (UCLO) cannot be compiled",
            "a closure captures a local of this block: pass the value as an argument instead",
        ),
        51 => curable(
            "creating a closure (FNEW) cannot be compiled",
            "define the function once, outside the hot path, and pass it what it needs",
        ),
        63 => curable(
            "a table constructor that ends in a call or ... (TSETM) cannot be compiled",
            "put the last call in parentheses, or name the values first",
        ),
        70 | 72 => curable(
            "a pairs or next loop (ITERN) cannot be compiled",
            "keep the items in an array, and use ipairs or a numeric for",
        ),
        71 => curable(
            "this use of ... (VARG) cannot be compiled",
            "take named parameters, or copy ... into locals before the loop",
        ),
        _ => None,
    }
}

/// The recorder has just raised an error, which is on top of the stack. `frames` are leaf first.
pub(super) fn describe<M: Memory>(
    recorder: &TraceRecorder<M>,
    frames: impl DoubleEndedIterator<Item = NodeFunction>,
    definitions: &Definitions,
) -> Option<Abort> {
    let (heap, objects) = (recorder.heap, &recorder.heap.layout.objects);
    // A thread's `top` follows its `base`, and both are whole pointers even without GC64.
    let top = heap.pointer(recorder.thread + objects.thread_base + 8)?;
    // An error that is not a number reads as NaN, and so as 0.
    let number = f64::from_bits(heap.memory.u64(top.checked_sub(SLOT)?)?) as usize;
    let mut reason = REASONS.get(number).copied().unwrap_or(UNKNOWN)?;
    if number == UNSUPPORTED_BYTECODE {
        reason = unsupported(heap.memory.u8(recorder.pc()?)?).unwrap_or(reason);
    }
    let reason = reason.text;
    let (mut stack, mut builtin) = (Vec::new(), None);
    for frame in frames.rev() {
        builtin = None;
        match frame {
            NodeFunction::Lua { proto, pc } => {
                stack.extend(place(heap.proto(proto), pc, definitions))
            }
            NodeFunction::Builtin(number) => builtin = Some(number),
        }
    }
    let (proto, pc) = recorder.start()?;
    Some(Abort { start: place(heap.proto(proto), pc + 4, definitions)?, stack, builtin, reason })
}

fn place<M: Memory>(proto: Proto<M>, pc: u64, definitions: &Definitions) -> Option<Place> {
    let (address, length) = proto.heap.string(proto.chunk()?).filter(|_| !proto.is_builtin())?;
    let mut chunk = vec![0; length.min(crate::luajit::names::CHUNK_NAME_BYTES)];
    proto.heap.memory.read(address, &mut chunk)?;
    let name = Text::from(definitions.name(proto).unwrap_or_default());
    Some((
        Function::Lua { name, chunk: chunk.into(), line: proto.first_line()? },
        proto.line(pc).unwrap_or(0),
    ))
}

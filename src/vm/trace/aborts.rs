//! Why the JIT compiler gave up on a trace, in words. Allocates.

use super::NodeFunction;
use super::watch::Recorder;
use crate::event::{Function, Text};
use crate::vm::Memory;
use crate::vm::definitions::Definitions;
use crate::vm::heap::SLOT;
use crate::vm::proto::Proto;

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

/// By LuaJIT's numbers, which hold in every 2.1. With `None` it only tries again.
const REASONS: [Option<&str>; 35] = [
    Some("an error was raised, or a debug hook ran"),
    Some("the trace would be too short"),
    Some("the trace would be too long (maxrecord)"),
    Some("the inlined calls need too many stack slots"),
    Some("the trace would have too many exits (maxsnap)"),
    Some("it runs code that the compiler has given up on (blacklisted)"),
    None,
    Some("an operation cannot be compiled"),
    Some("the loop ended while it was being recorded"),
    Some("an inner loop is not compiled yet"),
    Some("a loop's types keep changing, or it would be unrolled too often"),
    Some("a builtin got an argument of the wrong type"),
    Some("the JIT is switched off for a function that it calls"),
    Some("recursion would be inlined too deeply"),
    None,
    Some("a builtin cannot be compiled with these arguments"),
    Some("a return to this kind of caller cannot be compiled"),
    Some("a table is stored into with a nil or NaN key"),
    Some("a metamethod is missing"),
    Some("a chain of __index or __newindex is too long"),
    Some("a table that mixes sparse and dense keys cannot be compiled"),
    Some("an FFI symbol has not been looked up yet"),
    Some("this FFI conversion cannot be compiled"),
    Some("an FFI call of this type cannot be compiled"),
    Some("a check in the trace would always fail"),
    Some("too many variables change in the loop"),
    Some("a variable's type keeps changing in the loop"),
    Some("there is no memory for machine code (maxmcode)"),
    Some("the machine code would be too long"),
    None,
    Some("too many values would be spilled from registers"),
    Some("registers could not be allocated"),
    Some("an instruction cannot be assembled"),
    Some("the loop's variables are shuffled in too complex a way"),
    Some("the registers of a side trace cannot be matched to its parent's"),
];
const UNSUPPORTED_BYTECODE: usize = 7;

fn unsupported(op: u8) -> Option<&'static str> {
    Some(match op {
        38 => "concatenation (CAT) cannot be compiled",
        50 => "closing an upvalue (UCLO) cannot be compiled",
        51 => "creating a closure (FNEW) cannot be compiled",
        63 => "a table constructor that ends in a call or ... (TSETM) cannot be compiled",
        70 | 72 => "a pairs or next loop (ITERN) cannot be compiled",
        71 => "this use of ... (VARG) cannot be compiled",
        _ => return None,
    })
}

/// The recorder has just raised an error, which is on top of the stack. `frames` are leaf first.
pub(super) fn describe<M: Memory>(
    recorder: &Recorder<M>,
    frames: impl DoubleEndedIterator<Item = NodeFunction>,
    definitions: &Definitions,
) -> Option<Abort> {
    let (heap, objects) = (recorder.heap, &recorder.heap.layout.objects);
    let top = heap.reference(recorder.thread + objects.thread_base + objects.reference)?;
    // An error that is not a number reads as NaN, and so as 0.
    let number = f64::from_bits(heap.memory.u64(top.checked_sub(SLOT)?)?) as usize;
    let mut reason =
        REASONS.get(number).copied().unwrap_or(Some("a reason that ljprof does not know"))?;
    if number == UNSUPPORTED_BYTECODE {
        reason = unsupported(heap.memory.u8(recorder.pc()?)?).unwrap_or(reason);
    }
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
    let mut chunk = vec![0; length.min(crate::vm::names::CHUNK_NAME_BYTES)];
    proto.heap.memory.read(address, &mut chunk)?;
    let name = Text::from(definitions.name(proto).unwrap_or_default());
    Some((
        Function::Lua { name, chunk: chunk.into(), line: proto.first_line()? },
        proto.line(pc).unwrap_or(0),
    ))
}

//! Where and why the JIT compiler gave up on a trace. Allocates.

use super::maps::NodeFunction;
pub use super::reasons::{Bearing, Reason};
use super::reasons::{REASONS, UNKNOWN, UNSUPPORTED_BYTECODE, unsupported};
use super::recorder::TraceRecorder;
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
        Function::Lua {
            name,
            chunk: chunk.into(),
            line: proto.first_line()?,
            marks: definitions.marks(proto),
        },
        proto.line(pc).unwrap_or(0),
    ))
}

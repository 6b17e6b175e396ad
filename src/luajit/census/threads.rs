//! The frames of a thread that does not run.

use super::shape::Shape;
use crate::luajit::Memory;
use crate::luajit::heap::{Callee, SLOT};
use crate::luajit::link::{self, Caller, Cursor, Pc};

pub struct Frame {
    pub base: u64,
    pub function: u64,
    /// For a Lua function, with its place if that is known, or else 0.
    pub proto: Option<(u64, u64)>,
}

pub struct Stack {
    /// Outermost first, and as far as they could be followed.
    pub frames: Vec<Frame>,
    /// The slots that may be in use.
    pub slots: std::ops::Range<u64>,
    pub is_in_call: bool,
}

pub fn stack_of(shape: &Shape, memory: &impl Memory, thread: u64) -> Option<Stack> {
    let (heap, objects) = (shape.heap(memory), &shape.layout.objects);
    let bottom = heap.reference(thread + objects.thread_stack)?;
    let (floor, end) = (
        bottom + objects.frame_slots * SLOT,
        bottom + u64::from(memory.u32(thread + objects.thread_cframe + 8)?) * SLOT,
    );
    let (mut base, mut pc, mut frames) =
        (heap.pointer(thread + objects.thread_base)?, 0, Vec::new());
    let top = heap.pointer(thread + objects.thread_base + 8)?.min(end);
    let is_in_call = heap.cframe_of(thread)? != 0;
    let is_begun = base > floor;
    while (floor + 1..=end).contains(&base) {
        let Some((function, callee)) =
            heap.frame_function(base).and_then(|it| Some((it, heap.callee(it)?)))
        else {
            break;
        };
        let proto = if let Callee::Lua { proto } = callee { Some((proto, pc)) } else { None };
        frames.push(Frame { base, function, proto });
        (base, pc) = match link::at(heap, base).and_then(|it| link::follow(heap, base, it)) {
            Some(Caller::Lua(Cursor { base: below, pc: Pc::Certain(pc) | Pc::Doubtful(pc) }))
                if below < base =>
            {
                (below, pc)
            }
            Some(Caller::C(below)) if below < base => (below, 0),
            _ => break,
        };
    }
    // Lua code keeps its base and its top in registers. Then any slot may be in use, and the
    // collector has cleared those that were not when it last ran.
    let is_running = is_in_call
        && (!is_begun || base > floor || frames.first().is_none_or(|it| it.proto.is_some()));
    frames.reverse();
    Some(Stack { frames, slots: floor..if is_running { end } else { top }, is_in_call })
}

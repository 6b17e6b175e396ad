//! Reads the state of LuaJIT's trace recorder.

use super::maps::NodeFunction;
use crate::luajit::Memory;
use crate::luajit::heap::{Callee, Heap, SLOT};
use crate::luajit::layout::Compiler;
use crate::luajit::link::{self, Caller, Pc};

/// The recorder's state, before or after one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// 0 between traces.
    pub(super) number: u16,
    pub(super) next_reference: u32,
    /// Where the current frame is in the recorder's own slots, which are four bytes each.
    frame: u64,
}

/// A VM, stopped around one step of its recorder.
pub struct TraceRecorder<'a, M> {
    pub heap: Heap<'a, M>,
    pub compiler: &'a Compiler,
    pub global: u64,
    pub thread: u64,
}

impl Moment {
    pub fn is_between_traces(self) -> bool {
        self.number == 0
    }

    /// Most steps emit no instruction, and are of no interest.
    pub fn differs(self, other: Self) -> bool {
        (self.number, self.next_reference) != (other.number, other.next_reference)
    }
}

impl<M: Memory> TraceRecorder<'_, M> {
    fn state(&self) -> u64 {
        self.global + self.compiler.state
    }

    #[inline]
    pub fn moment(&self) -> Option<Moment> {
        let (memory, objects) = (self.heap.memory, &self.heap.layout.objects);
        Some(Moment {
            number: memory.u16(self.state() + objects.trace_code + 16)?,
            next_reference: memory.u32(self.state() + objects.kind + 3)?,
            frame: memory.u64(self.state() + self.compiler.frame)?,
        })
    }

    /// The bytecode that is being recorded.
    pub(super) fn pc(&self) -> Option<u64> {
        self.heap.pointer(self.state() + self.compiler.frame - 24)
    }

    /// The function and bytecode at which the trace starts.
    pub(super) fn start(&self) -> Option<(u64, u64)> {
        let objects = &self.heap.layout.objects;
        let proto = self.state() + objects.trace_proto;
        self.heap.reference(proto).zip(self.heap.reference(proto + objects.reference))
    }

    /// The real frames that the trace has inlined, leaf first, and the one at its base.
    pub(super) fn frames(
        &self,
        moment: Moment,
        frames: &mut Vec<(NodeFunction, u64)>,
    ) -> Option<()> {
        let heap = self.heap;
        let mut base = heap.reference(self.thread + heap.layout.objects.thread_base)?;
        let inlined_slots = moment.frame.checked_sub(self.state() + self.compiler.first_frame)? / 4;
        let floor = base.checked_sub(inlined_slots * SLOT)?;
        let mut pc = self.pc()? + 4;
        frames.clear();
        loop {
            let function = match heap.callee(heap.frame_function(base)?)? {
                Callee::Lua { proto } => NodeFunction::Lua {
                    proto,
                    pc: heap.proto(proto).position(pc).map_or(0, |_| pc),
                },
                Callee::Builtin { number } => NodeFunction::Builtin(number),
                Callee::C { .. } => return None,
            };
            frames.push((function, base));
            match link::follow(heap, base, link::at(heap, base)?)? {
                Caller::Lua(caller) if base > floor && caller.base >= floor => {
                    let (Pc::Certain(caller_pc) | Pc::Doubtful(caller_pc)) = caller.pc;
                    (base, pc) = (caller.base, caller_pc);
                }
                _ => return Some(()),
            }
        }
    }
}

//! Reads the state of LuaJIT's trace recorder.

use super::maps::NodeFunction;
use super::parameters::State;
use crate::luajit::Memory;
use crate::luajit::bytecode::Instruction;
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
    /// Most steps emit no instruction, and are of no interest.
    pub fn differs(self, other: Self) -> bool {
        (self.number, self.next_reference) != (other.number, other.next_reference)
    }
}

/// The side traces of one root.
pub(super) struct Family {
    pub count: u16,
    pub newest: u16,
}

impl<M: Memory> TraceRecorder<'_, M> {
    pub(super) fn state(&self) -> u64 {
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

    #[inline]
    pub(super) fn parameters(&self) -> Option<State<'_, M>> {
        State::of(self.heap.memory, self.compiler, self.global)
    }

    #[inline]
    pub(super) fn has_code(&self) -> bool {
        self.parameters().is_some_and(|state| state.has_code())
    }

    /// The latest trace's machine code, or 0 until it is assembled.
    #[inline]
    pub(super) fn code(&self) -> Option<u64> {
        self.heap.pointer(self.state() + self.heap.layout.objects.trace_code)
    }

    /// The latest trace's root, or 0 if it is one.
    pub(super) fn root(&self) -> Option<u16> {
        self.heap.memory.u16(self.state() + self.heap.layout.objects.trace_code + 20)
    }

    /// That of the latest trace, if it is a side trace.
    pub(super) fn family(&self) -> Option<Family> {
        let root = self.root().filter(|&root| root != 0)?;
        let code = self.heap.trace_address(self.global, root.into())?
            + self.heap.layout.objects.trace_code;
        let memory = self.heap.memory;
        Some(Family { count: memory.u16(code + 12)?, newest: memory.u16(code + 24)? })
    }

    /// As it was when the latest trace began.
    pub(super) fn first_instruction(&self) -> Option<Instruction> {
        self.heap
            .memory
            .u32(self.state() + self.heap.layout.objects.trace_code - 8)
            .map(Instruction)
    }

    /// The prototype that is being recorded, or 0 for a builtin.
    pub(super) fn proto(&self) -> Option<u64> {
        self.heap.pointer(self.state() + self.compiler.frame - 8)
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

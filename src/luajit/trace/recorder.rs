//! Reads the state of LuaJIT's trace recorder.

use super::parameters::State;
use crate::luajit::Memory;
use crate::luajit::bytecode::Instruction;
use crate::luajit::heap::{Callee, Heap, SLOT};
use crate::luajit::layout::Compiler;
use crate::luajit::link::{self, Caller, Pc};

/// More than the recorder has.
const MOST_SLOTS: usize = 1024;

/// A function on the stack, and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Running {
    Lua { proto: u64, pc: u64 },
    Builtin(u8),
}

/// The recorder's state, before or after one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// 0 between traces.
    pub(super) number: u16,
    pub(super) next_reference: u32,
    /// Where the current frame is in the recorder's own slots, which are four bytes each.
    pub(super) frame: u64,
}

/// A VM, stopped around one step of its recorder. It follows only pointers that LuaJIT keeps valid
/// or null, so the memory needs no other check.
pub struct TraceRecorder<'a, M> {
    pub heap: Heap<'a, M>,
    pub compiler: &'a Compiler,
    pub global: u64,
    pub thread: u64,
}

impl<M> Clone for TraceRecorder<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for TraceRecorder<'_, M> {}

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

    /// How many slots lie between the trace's base and the current frame's.
    #[inline]
    pub(super) fn inlined_slots(&self, moment: Moment) -> Option<usize> {
        let bytes = moment.frame.checked_sub(self.state() + self.compiler.first_frame)?;
        Some(bytes as usize / 4).filter(|&slots| slots <= MOST_SLOTS)
    }

    /// The innermost real frame, and its base.
    #[inline(always)]
    pub(super) fn leaf(&self) -> Option<(Running, u64)> {
        let base = self.heap.reference(self.thread + self.heap.layout.objects.thread_base)?;
        Some((self.running(base, self.pc()? + 4)?, base))
    }

    #[inline(always)]
    fn running(&self, base: u64, pc: u64) -> Option<Running> {
        let heap = self.heap;
        match heap.callee(heap.frame_function(base)?)? {
            Callee::Lua { proto } => {
                Some(Running::Lua { proto, pc: heap.proto(proto).position(pc).map_or(0, |_| pc) })
            }
            Callee::Builtin { number } => Some(Running::Builtin(number)),
            Callee::C { .. } => None,
        }
    }

    /// Adds the real frames that the trace has inlined, leaf first, and the one at its base. They
    /// are at most one more than the inlined slots.
    #[inline(always)]
    pub(super) fn frames(&self, moment: Moment, frames: &mut Vec<(Running, u64)>) -> Option<()> {
        let (heap, (leaf, mut base)) = (self.heap, self.leaf()?);
        let floor = base.checked_sub(self.inlined_slots(moment)? as u64 * SLOT)?;
        frames.push((leaf, base));
        while base > floor
            && let Caller::Lua(caller) = link::follow(heap, base, link::at(heap, base)?)?
            && caller.base >= floor
        {
            let (Pc::Certain(pc) | Pc::Doubtful(pc)) = caller.pc;
            base = caller.base;
            frames.push((self.running(base, pc)?, base));
        }
        Some(())
    }
}

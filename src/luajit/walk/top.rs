//! The innermost Lua frames, whose place may be in registers or in compiled code.

use super::cframe::{CFrame, Stop};
use super::frame::{LuaFrame, RawFrame, VmSlot};
use super::machine::{Machine, Start};
use super::walker::Walker;
use crate::event::{Marker, VmState};
use crate::luajit::arch::{Place, Registers, interpreter};
use crate::luajit::heap::{Activity, Trace};
use crate::luajit::link::{self, Caller, Cursor, Pc};

/// The native frames above the innermost Lua frame: where unwinding them began, and how it ended.
pub struct NativeTop {
    pub start: Start,
    pub registers: Registers,
    pub stop: Stop,
    pub below_protected_call: bool,
}

impl NativeTop {
    fn is_at_start(&self) -> bool {
        matches!(self.start, Start::Interrupted { registers, .. } if registers == self.registers)
    }
}

impl<M: Machine> Walker<'_, M> {
    pub(super) fn top_segment(
        &mut self,
        cframe: &CFrame<M>,
        native: &NativeTop,
        state: &mut VmState,
    ) -> Option<()> {
        let (heap, global) = (cframe.heap, cframe.global);
        let activity = heap.activity(global)?;
        let jit_base = heap.reference(global + heap.layout.global.jit_base)?;
        let in_trace = jit_base != 0
            && heap.reference(global + heap.layout.global.current_thread)? == cframe.thread;
        if !in_trace && native.stop == Stop::Generated {
            self.push(RawFrame::Marker(Marker::Unknown))?;
        }
        let natives = self.frames.len();
        let walked = if in_trace {
            self.compiled_segment(cframe, native, activity, jit_base)
        } else {
            self.interpreted_segment(cframe, native)
        };
        let leaf = self.frames.get(natives).copied();
        let is_interpreting = native.is_at_start() && native.stop == Stop::Interpreter;
        *state = match (activity, leaf) {
            (Activity::Collecting, _) if !is_interpreting => VmState::Collector,
            (Activity::LeavingTrace, _) => VmState::TraceExit,
            (Activity::Trace(_), _) if in_trace => VmState::Trace,
            // The VM keeps these three while it runs the instruction that it has just recorded.
            (Activity::Optimizing, _) if native.below_protected_call => VmState::Optimizing,
            (Activity::Assembling, _) if native.below_protected_call => VmState::Assembling,
            (Activity::Recording, _) | (_, Some(RawFrame::Lua(_)))
                if native.below_protected_call =>
            {
                VmState::Recording
            }
            (_, Some(RawFrame::Lua(_))) => VmState::LuaFunction,
            (Activity::C, Some(RawFrame::Builtin { .. })) | (_, Some(RawFrame::C { .. })) => {
                VmState::CFunction
            }
            (_, Some(RawFrame::Builtin { .. })) => VmState::FastFunction,
            _ => VmState::Interpreter,
        };
        if let Some(marker) = marker(*state) {
            // The native frames are LuaJIT's own, and the marker says all that they would.
            self.frames.drain(..natives);
            self.frames.insert(0, RawFrame::Marker(marker));
        }
        walked
    }

    fn interpreted_segment(&mut self, cframe: &CFrame<M>, native: &NativeTop) -> Option<()> {
        let Start::Interrupted { vm_base, vm_pc, .. } = native.start else {
            return self.saved_segment(cframe);
        };
        if native.stop != Stop::Interpreter || native.below_protected_call {
            return self.saved_segment(cframe);
        }
        let places: &[Place] = if native.is_at_start() {
            &interpreter::places(native.registers, vm_base, vm_pc)
        } else {
            &[interpreter::place_under_helper(native.registers, vm_pc)]
        };
        let top = |&place| match place {
            Place::Running { base, pc } => Some(Caller::Lua(Cursor { base, pc: Pc::Certain(pc) })),
            Place::InFrame { base, pc } => Some(Caller::Lua(Cursor { base, pc: Pc::Doubtful(pc) })),
            Place::BetweenFrames { base, link } => link::follow(cframe.heap, base, link),
        };
        for candidate in places.iter().filter_map(top) {
            if self.segment(cframe, candidate).is_some() {
                return Some(());
            }
            if self.is_truncated {
                return None;
            }
        }
        let is_saved =
            interpreter::has_saved_place(native.registers, cframe.thread) || !native.is_at_start();
        is_saved.then(|| self.saved_segment(cframe))?
    }

    fn compiled_segment(
        &mut self,
        cframe: &CFrame<M>,
        native: &NativeTop,
        activity: Activity,
        base: u64,
    ) -> Option<()> {
        let (mut pc, mut at_base) = (0, None);
        if let Some((trace, address)) = self.place_in_trace(cframe, native, activity) {
            let first = self.frames.len();
            trace_frames(self.machine, cframe.vm, &trace, address)
                .try_for_each(|frame| self.push(frame))?;
            (pc, at_base) = (
                trace.start + 4,
                (self.frames.len() > first + 1).then(|| self.frames.pop()).flatten(),
            );
        }
        let index = self.frames.len();
        let walked = self.segment(cframe, Caller::Lua(Cursor { base, pc: Pc::Doubtful(pc) }));
        if let Some(frame) = self.frames.get_mut(index) {
            *frame = compiled(*frame, at_base);
        }
        walked
    }

    /// The running trace, and the address in it that is running or has made a call.
    fn place_in_trace(
        &self,
        cframe: &CFrame<M>,
        native: &NativeTop,
        activity: Activity,
    ) -> Option<(Trace, u64)> {
        let heap = cframe.heap;
        let in_code = native.stop == Stop::Generated;
        // An interrupt comes once the slow instruction is over, and so also points past it.
        let address = native.registers.pc.wrapping_sub(1);
        let announced = match activity {
            Activity::Trace(number) => heap.trace(cframe.global, number),
            _ => None,
        };
        if in_code && !announced.as_ref().is_some_and(|trace| trace.code.contains(&address)) {
            // The collector overwrites the trace's number, and a new trace has yet to write its own.
            let found = self.machine.trace_at(cframe.vm, address);
            let found = found.and_then(|number| heap.trace(cframe.global, number));
            return Some((found.filter(|t| t.code.contains(&address)).or(announced)?, address));
        }
        let trace = announced?;
        if in_code {
            return Some((trace, address));
        }
        let object = heap.trace_address(cframe.global, trace.number)?;
        let return_address = heap.return_address_in_trace(cframe.address, object)?;
        Some((trace, return_address.wrapping_sub(1)))
    }
}

/// The trace's own frame, and then those that it runs at `address`, if they are known.
pub(super) fn trace_frames<M: Machine>(
    machine: &M,
    vm: VmSlot,
    trace: &Trace,
    address: u64,
) -> impl Iterator<Item = RawFrame> {
    let &Trace { number, proto, start, .. } = trace;
    let inlined = machine.inlined(vm, trace, address);
    let own = RawFrame::Trace { vm, number, has_lines: inlined.is_some(), proto, start };
    std::iter::once(own).chain(inlined.into_iter().flatten())
}

/// The frame at a trace's base, from the one on the stack and the one that the trace runs there.
/// A tail call within the trace can have replaced the function.
pub(super) fn compiled(on_stack: RawFrame, inlined: Option<RawFrame>) -> RawFrame {
    match (on_stack, inlined) {
        (RawFrame::Lua(frame), Some(RawFrame::Lua(LuaFrame { proto, pc, .. }))) => {
            let called_by_c = frame.called_by_c && frame.proto == proto;
            RawFrame::Lua(LuaFrame { compiled: true, called_by_c, proto, pc, ..frame })
        }
        (RawFrame::Lua(frame), None) => RawFrame::Lua(LuaFrame { compiled: true, pc: 0, ..frame }),
        (_, inlined) => inlined.unwrap_or(on_stack),
    }
}

fn marker(state: VmState) -> Option<Marker> {
    match state {
        VmState::Collector => Some(Marker::Collector),
        VmState::TraceExit => Some(Marker::TraceExit),
        VmState::Recording | VmState::Optimizing | VmState::Assembling => Some(Marker::Compiler),
        _ => None,
    }
}

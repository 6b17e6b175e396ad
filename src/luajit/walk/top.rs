//! The innermost Lua frames, whose place may be in registers or in compiled code.

use super::cframe::{CFrame, Stop};
use super::frame::{LuaFrame, RawFrame, VmSlot};
use super::machine::Machine;
use super::walker::Walker;
use crate::event::{Marker, VmState};
use crate::luajit::arch::{self, NativeFrame, Place, interpreter};
use crate::luajit::heap::{Activity, Trace, UNANNOUNCED};
use crate::luajit::link::{self, Caller, Cursor, Pc};

/// How the native frames above the innermost Lua frame have ended.
pub struct NativeTop<'a> {
    pub frame: &'a NativeFrame,
    /// Whether the walk began at an interrupt, and not at a call that the VM has prepared for.
    pub is_interrupt: bool,
    pub stop: Stop,
    pub below_protected_call: bool,
}

impl<M: Machine> Walker<'_, M> {
    pub(super) fn top_segment(
        &mut self,
        cframe: &CFrame<M>,
        native: &NativeTop,
        state: &mut VmState,
    ) -> Option<()> {
        let before = self.frames.len();
        let activity = self.own_activity(cframe, native)?;
        let in_trace = trace_base(cframe)? != 0;
        let walked = self.lua_segment(cframe, native);
        let is_gap = matches!(self.frames.get(before), Some(RawFrame::Marker(_)));
        let natives = before + usize::from(is_gap);
        let leaf = self.frames.get(natives).copied();
        let is_interpreting = native.frame.is_running && native.stop == Stop::Interpreter;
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
        // A walk that is to be tried again keeps its native frames.
        let is_final = walked.is_some() || !self.is_strict || self.unsettled.is_none();
        if let Some(marker) = marker(*state).filter(|_| is_final || self.is_truncated) {
            self.unsettled = self.unsettled.filter(|_| natives == 0);
            self.landing = None;
            // The native frames are LuaJIT's own, and the marker says all that they would.
            self.frames.drain(..natives);
            self.frames.insert(0, RawFrame::Marker(marker));
        }
        walked
    }

    /// The VM's word on what it is doing, unless that is about another thread.
    fn own_activity(&self, cframe: &CFrame<M>, native: &NativeTop) -> Option<Activity> {
        let (heap, global) = (cframe.heap, cframe.global);
        let activity = heap.activity(global)?;
        if self.is_waiting && trace_base(cframe)? == 0 {
            return Some(Activity::C);
        }
        if !native.is_interrupt || native.frame.is_running {
            return Some(activity);
        }
        // A thread can make the collector run without running a coroutine. And a VM is known to be
        // shared only once two threads have been sampled in it, so this does not wait for that.
        let is_luajits = |frame: &RawFrame| {
            matches!(*frame, RawFrame::Native { address }
                if self.machine.are_in_one_object([address, heap.layout.interpreter.start]))
        };
        let needs_frames =
            self.natives && matches!(activity, Activity::Collecting | Activity::LeavingTrace);
        let is_own = (!self.machine.is_shared(cframe.vm)
            || heap.reference(global + heap.layout.global.current_thread)? == cframe.thread)
            && (!needs_frames || self.frames.iter().any(is_luajits));
        Some(if is_own { activity } else { Activity::C })
    }

    /// The Lua frames of a C frame that may not have saved its place.
    pub(super) fn lua_segment(&mut self, cframe: &CFrame<M>, native: &NativeTop) -> Option<()> {
        let (activity, base) = (cframe.heap.activity(cframe.global)?, trace_base(cframe)?);
        if base != 0 {
            return self.compiled_segment(cframe, native, activity, base);
        }
        let is_running = native.frame.is_running;
        // The C frame that has been found can lie beyond one that is half made, and its callers.
        let is_far = is_running
            && cframe.address.wrapping_sub(native.frame.registers.sp) > arch::cframe::SLACK
            && activity != Activity::LeavingTrace;
        if native.stop == Stop::Generated || native.stop == Stop::Interpreter && is_far {
            (!self.is_strict || !is_running).then_some(())?;
            self.push(RawFrame::Marker(Marker::Unknown))?;
        }
        self.interpreted_segment(cframe, native)
    }

    fn interpreted_segment(&mut self, cframe: &CFrame<M>, native: &NativeTop) -> Option<()> {
        if !native.is_interrupt || native.stop != Stop::Interpreter || native.below_protected_call {
            return self.saved_segment(cframe);
        }
        let frame = native.frame;
        let needs_proof = self.is_strict && frame.is_running;
        let places: &[Place] = if frame.is_running {
            &interpreter::places(frame)
        } else {
            &[interpreter::place_under_helper(self.machine, frame)]
        };
        let top = |&place| match place {
            Place::Running { base, pc } => Some(Caller::Lua(Cursor { base, pc: Pc::Certain(pc) })),
            Place::InFrame { base, pc } => Some(Caller::Lua(Cursor { base, pc: Pc::Doubtful(pc) })),
            Place::BetweenFrames { base, link } => link::follow(cframe.heap, base, link),
        };
        for candidate in places.iter().filter(|it| !needs_proof || it.is_provable()).filter_map(top)
        {
            if self.segment(cframe, candidate).is_some() {
                return Some(());
            }
            if self.is_truncated {
                return None;
            }
        }
        let is_saved = !frame.is_running
            || !needs_proof && interpreter::has_saved_place(frame.registers, cframe.thread);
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
        if activity == Activity::Trace(UNANNOUNCED) {
            return self.place_by_address(cframe, native);
        }
        // An interrupt comes once the slow instruction is over, and so also points past it.
        let address = native.frame.registers.pc.wrapping_sub(1);
        let announced = match activity {
            Activity::Trace(number) => heap.trace(cframe.global, number),
            _ => None,
        };
        if in_code && !announced.as_ref().is_some_and(|trace| trace.code.contains(&address)) {
            // The collector overwrites the trace's number, and a new trace has yet to write its own.
            // Just before its first instruction lies the end of another trace.
            let within = native.frame.address();
            let found = self.machine.trace_at(cframe.vm, within);
            let found = found.and_then(|number| heap.trace(cframe.global, number));
            return match found.filter(|trace| trace.code.contains(&within)) {
                Some(trace) => Some((trace.clone(), address.max(trace.code.start))),
                None => Some((announced?, address)),
            };
        }
        let trace = announced?;
        if in_code {
            return Some((trace, address));
        }
        let object = heap.trace_address(cframe.global, trace.number)?;
        let return_address = heap.return_address_in_trace(cframe.address, object)?;
        Some((trace, return_address.wrapping_sub(1)))
    }

    /// As `place_in_trace`, where traces do not announce themselves.
    fn place_by_address(&self, cframe: &CFrame<M>, native: &NativeTop) -> Option<(Trace, u64)> {
        let (heap, frame) = (cframe.heap, native.frame);
        let (within, next) = match native.stop {
            Stop::Generated => (frame.address(), frame.registers.pc),
            // A routine that lies within the interpreter.
            _ => frame.link().map(|link| (link.wrapping_sub(1), link))?,
        };
        let holding =
            |number| heap.trace(cframe.global, number).filter(|it| it.code.contains(&within));
        let noted = self.machine.trace_at(cframe.vm, within).and_then(holding);
        let trace = noted.or_else(|| (1..heap.trace_capacity(cframe.global)?).find_map(holding))?;
        let address = next.wrapping_sub(1).max(trace.code.start);
        Some((trace, address))
    }
}

/// The base of the trace that the coroutine is running, or 0.
fn trace_base<M: Machine>(cframe: &CFrame<M>) -> Option<u64> {
    let (heap, fields) = (cframe.heap, &cframe.heap.layout.global);
    let base = heap.reference(cframe.global + fields.jit_base)?;
    let is_own =
        base != 0 && heap.reference(cframe.global + fields.current_thread)? == cframe.thread;
    Some(if is_own { base } else { 0 })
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

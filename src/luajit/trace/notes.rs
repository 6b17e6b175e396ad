//! All that must be copied while a trace is recorded: the stack behind each IR instruction.
//!
//! The interpreter runs each bytecode as soon as it is recorded, so the calls that a trace inlines
//! are on the real stack meanwhile.

use std::num::NonZeroU16;

use super::recorder::{Moment, Running, TraceRecorder};
use crate::luajit::Memory;
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::Heap;
use crate::luajit::names::CallSite;

/// What a trace does after so many inlined calls has no lines.
const MOST_CALLS: usize = 4096;

/// A trace's calls count from 1.
pub(super) type CallId = NonZeroU16;

/// A place within an inlined call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub call: CallId,
    /// From the prototype's address; 0 if it is not known.
    pub pc: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    /// A prototype's address, or a builtin's number.
    function: u64,
    /// `None` for the frame at the trace's base.
    pub caller: Option<Point>,
}

/// The IR instructions of one bytecode. They end where the next step's begin.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub first: u16,
    pub leaf: Option<Point>,
}

/// The call-site name of an inlined function that has no other.
pub(super) type CallName = (CallId, Box<[u8]>);

impl Call {
    pub fn at(self, pc: u32) -> Running {
        match (u8::try_from(self.function), pc) {
            (Ok(number), _) => Running::Builtin(number),
            (_, 0) => Running::Lua { proto: self.function, pc: 0 },
            _ => Running::Lua { proto: self.function, pc: self.function + u64::from(pc) },
        }
    }
}

/// As a `Call` and a `Point` have them.
#[inline]
fn function_and_pc(frame: Running) -> (u64, u32) {
    match frame {
        Running::Lua { proto, pc } => (proto, pc.saturating_sub(proto) as u32),
        Running::Builtin(number) => (number.into(), 0),
    }
}

/// Those of the trace that is being recorded.
#[derive(Debug, Default)]
pub(super) struct Notes {
    pub calls: Vec<Call>,
    pub steps: Vec<Step>,
    pub names: Vec<CallName>,
    /// Whether it has more calls than are kept.
    pub is_cut: bool,
    /// The real frames at the last step, leaf first, with their bases.
    pub frames: Vec<(Running, u64)>,
    /// Their calls, from the base up.
    path: Vec<CallId>,
    /// The last of those, until the recorder calls or returns.
    current: Option<CallId>,
}

impl Notes {
    #[inline]
    pub fn begin(&mut self) {
        self.calls.clear();
        self.steps.clear();
        self.path.clear();
        (self.is_cut, self.current) = (false, None);
    }

    #[inline]
    pub fn leave_frame(&mut self) {
        self.current = None;
    }

    /// Leaves none if they cannot all be read.
    #[inline(always)]
    pub fn read_frames<M: Memory>(&mut self, recorder: &TraceRecorder<M>, moment: Moment) {
        self.current = None;
        self.frames.clear();
        if recorder.frames(moment, &mut self.frames).is_none() {
            self.frames.clear();
        }
    }

    /// Notes that the IR from `first` on is of the bytecode that is being recorded. It allocates
    /// nothing: `None` leaves the step to `add`.
    #[inline(always)]
    pub fn try_add<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        (first, moment): (u16, Moment),
        definitions: &Definitions,
    ) -> Option<()> {
        (self.steps.len() < self.steps.capacity()).then_some(())?;
        let leaf = match self.in_same_call(recorder) {
            None => self.try_enter(*recorder, moment, definitions)?,
            leaf => leaf,
        };
        self.push(Step { first, leaf });
        Some(())
    }

    /// A name is found through variables, which can hold anything, so `checked` is read for that.
    pub fn add<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        (first, moment): (u16, Moment),
        definitions: &Definitions,
        checked: Heap<impl Memory>,
    ) {
        let leaf = self.in_same_call(recorder).or_else(|| {
            let room = recorder.inlined_slots(moment).unwrap_or(0) + 1;
            self.frames.reserve(room);
            self.path.reserve(room);
            self.calls.reserve(room);
            self.read_frames(recorder, moment);
            let shared = self.keep_shared();
            let leaf = self.enter();
            let sites = nameless(&self.frames, shared, recorder.heap, definitions);
            for (depth, CallSite { proto, base, pc }, callee) in sites {
                let site = CallSite { proto: checked.proto(proto.address), base, pc };
                let name = self.path.get(depth).and_then(|&id| Some((id, site.name_of(callee)?)));
                self.names.extend(name.map(|(id, name)| (id, name[..].into())));
            }
            leaf
        });
        self.push(Step { first, leaf });
    }

    #[inline(always)]
    fn push(&mut self, step: Step) {
        // The recorder can take instructions back.
        while self.steps.pop_if(|last| last.first >= step.first).is_some() {}
        self.steps.push(step);
    }

    #[inline]
    fn call(&self, id: CallId) -> Call {
        self.calls[usize::from(id.get()) - 1]
    }

    /// With no call or return, only a tail call can have changed the stack.
    #[inline(always)]
    fn in_same_call<M: Memory>(&mut self, recorder: &TraceRecorder<M>) -> Option<Point> {
        let (call, leaf) = (self.current?, recorder.leaf()?);
        let (function, pc) = function_and_pc(leaf.0);
        (self.call(call).function == function).then_some(())?;
        *self.frames.first_mut()? = leaf;
        Some(Point { call, pc })
    }

    #[inline(never)]
    fn try_enter<M: Memory>(
        &mut self,
        recorder: TraceRecorder<M>,
        moment: Moment,
        definitions: &Definitions,
    ) -> Option<Option<Point>> {
        let spare_calls = self.calls.capacity() - self.calls.len();
        let room = spare_calls.min(self.frames.capacity()).min(self.path.capacity());
        (recorder.inlined_slots(moment)? < room).then_some(())?;
        self.read_frames(&recorder, moment);
        let shared = self.keep_shared();
        let is_named = nameless(&self.frames, shared, recorder.heap, definitions).next().is_none();
        is_named.then(|| self.enter())
    }

    /// Cuts the path to the calls that the frames are still in, and counts those.
    #[inline]
    fn keep_shared(&mut self) -> usize {
        let (mut caller, mut shared) = (None, 0);
        for (&call, &(frame, _)) in self.path.iter().zip(self.frames.iter().rev()) {
            let (function, pc) = function_and_pc(frame);
            if self.call(call) != (Call { function, caller }) {
                break;
            }
            (caller, shared) = (Some(Point { call, pc }), shared + 1);
        }
        self.path.truncate(shared);
        shared
    }

    /// Adds the calls that the path lacks, and gives the leaf.
    #[inline(always)]
    fn enter(&mut self) -> Option<Point> {
        let mut point = None;
        for (depth, &(frame, _)) in self.frames.iter().rev().enumerate() {
            let (function, pc) = function_and_pc(frame);
            if depth == self.path.len() {
                self.is_cut |= self.calls.len() == MOST_CALLS;
                (!self.is_cut).then(|| self.calls.push(Call { function, caller: point }))?;
                self.path.push(CallId::new(self.calls.len() as u16)?);
            }
            point = Some(Point { call: self.path[depth], pc });
        }
        self.current = Some(point?.call);
        point
    }
}

/// The functions from depth `from` up that only their call can name: the depth, the call and the
/// prototype of each.
#[inline]
fn nameless<'a, M: Memory>(
    frames: &[(Running, u64)],
    from: usize,
    heap: Heap<'a, M>,
    definitions: &Definitions,
) -> impl Iterator<Item = (usize, CallSite<'a, M>, u64)> {
    (from.max(1)..frames.len()).filter_map(move |depth| match frames[frames.len() - depth - 1..] {
        [(Running::Lua { proto: callee, .. }, _), (Running::Lua { proto, pc }, base), ..]
            if definitions.name(heap.proto(callee)).is_none() =>
        {
            Some((depth, CallSite { proto: heap.proto(proto), base, pc }, callee))
        }
        _ => None,
    })
}

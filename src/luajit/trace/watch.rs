//! Follows the trace recorder, one bytecode at a time.

pub use super::ir::learn_from_trace;
use super::ir::{self, BIAS};
use super::maps::TraceMaps;
use super::notes::Notes;
use super::outcomes::Context;
pub use super::outcomes::{Outcomes, Pause};
use super::recorder::Running;
pub use super::recorder::{Moment, TraceRecorder};
use crate::jit::Counts;
use crate::luajit::Memory;
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::Heap;

/// One step of the recorder.
#[derive(Clone, Copy)]
pub struct Step {
    /// Of a step that came between traces.
    pub pause: Option<Pause>,
    pub before: Moment,
    pub after: Moment,
    pub has_failed: bool,
}

impl Step {
    /// Many emit no instruction, and stay in their frame.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_failed && self.pause.is_none() && self.before == self.after
    }

    #[inline]
    pub fn ends_trace(&self) -> bool {
        !self.has_failed && self.pause.is_none() && self.after.number == 0
    }

    #[inline]
    fn has_emitted(&self) -> bool {
        self.before.next_reference != self.after.next_reference
    }

    /// The index of its first IR instruction, and the moment of its frames.
    #[inline]
    fn start(&self) -> (u16, Moment) {
        (self.before.next_reference.saturating_sub(BIAS) as u16, self.before)
    }
}

/// The trace that is being recorded. No walk reads it.
#[derive(Debug, Default)]
pub struct Watcher {
    notes: Notes,
    /// Whether the last step ended in an error, which the next one deals with.
    has_failed: bool,
    /// Whether the recorder has got past the trace's beginning.
    has_recorded: bool,
    outcomes: Outcomes,
}

impl Watcher {
    /// Takes a step that only begins a trace or adds to one, with no allocation and little stack.
    /// `None` leaves it to `step`.
    #[inline(always)]
    pub fn try_step<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        step: &Step,
        definitions: &Definitions,
    ) -> Option<()> {
        (!step.has_failed && !self.has_failed && step.after.number != 0).then_some(())?;
        let (start, is_due) = if let Some(pause) = step.pause {
            (self.outcomes.has_seen(pause.has_code) && self.notes.names.is_empty()).then_some(())?;
            self.notes.begin();
            self.has_recorded = true;
            ((0, step.after), true)
        } else {
            (step.start(), step.has_emitted())
        };
        if is_due {
            self.notes.try_add(recorder, start, definitions)?;
        }
        self.follow_frame(step);
        Some(())
    }

    /// As `try_step`, for a step that completes a trace with nothing to report. Gives the counts.
    #[inline(always)]
    pub fn try_end<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        step: &Step,
        definitions: &Definitions,
        maps: &mut TraceMaps,
    ) -> Option<Counts> {
        let &TraceRecorder { heap, compiler, global, .. } = recorder;
        let is_routine = step.ends_trace()
            && !self.has_failed
            && self.has_recorded
            && self.outcomes.is_at_rest(recorder.has_code());
        let trace = is_routine.then(|| heap.trace(global, step.before.number.into()))??;
        self.notes.try_add(recorder, step.start(), definitions)?;
        matches!(self.notes.frames.first()?, (Running::Lua { .. }, _)).then_some(())?;
        let size = ir::size(heap, compiler.snapshots, heap.trace_address(global, trace.number)?)?;
        let side_traces = u64::from(recorder.root()? != 0);
        maps.try_add(&trace, size, &mut self.notes)?;
        Some(Counts { root_traces: 1 - side_traces, side_traces, ..Counts::default() })
    }

    /// Gives what has come of the step, unless it has only added to a trace. Allocates. `checked`
    /// is for the pointers that LuaJIT does not vouch for.
    pub fn step<M: Memory>(
        &mut self,
        (recorder, checked): (&TraceRecorder<M>, Heap<impl Memory>),
        step: &Step,
        definitions: &Definitions,
        maps: &mut TraceMaps,
    ) -> Option<&mut Outcomes> {
        let &Step { pause, before, after, has_failed } = step;
        let context = &Context { recorder, definitions };
        let had_failed = std::mem::replace(&mut self.has_failed, has_failed);
        if let Some(pause) = pause {
            self.outcomes.resume(pause.has_code);
            self.begin();
        }
        if has_failed {
            self.notes.read_frames(recorder, if pause.is_some() { after } else { before });
            self.outcomes.abort(context, &self.notes.frames);
        } else if after.number != 0 && (pause.is_some() || had_failed) {
            self.begin();
            self.has_recorded = true;
            self.notes.add(recorder, (0, after), definitions, checked);
        } else if after.number != 0 {
            if step.has_emitted() {
                self.notes.add(recorder, step.start(), definitions, checked);
            }
            self.follow_frame(step);
            return None;
        } else {
            if pause.is_none() && !had_failed {
                self.notes.add(recorder, step.start(), definitions, checked);
            }
            self.end(context, checked, step, maps);
            self.outcomes.rest(recorder.has_code());
        }
        Some(&mut self.outcomes)
    }

    fn begin(&mut self) {
        self.notes.begin();
        self.notes.names.clear();
        self.has_recorded = false;
    }

    #[inline]
    fn follow_frame(&mut self, step: &Step) {
        if step.before.frame != step.after.frame && step.pause.is_none() {
            self.notes.leave_frame();
        }
    }

    /// After a step that has left no trace under way.
    fn end<M: Memory>(
        &mut self,
        context: &Context<M>,
        checked: Heap<impl Memory>,
        step: &Step,
        maps: &mut TraceMaps,
    ) -> Option<()> {
        let &Context { recorder, definitions } = context;
        let &TraceRecorder { heap, compiler, global, thread } = recorder;
        let number = match step.pause {
            None => step.before.number,
            Some(pause) if recorder.code()? == pause.code => return self.outcomes.decline(context),
            // One step has made a whole trace.
            Some(_) => recorder.family()?.newest,
        };
        let Some(trace) = heap.trace(global, number.into()) else {
            let recorder = &TraceRecorder { heap: checked, compiler, global, thread };
            return self.outcomes.abandon(&Context { recorder, definitions });
        };
        if self.has_recorded {
            self.outcomes.compile(context, &self.notes.frames);
        } else {
            self.notes.add(recorder, (0, step.after), definitions, checked);
            self.outcomes.give_up_exit(context, &self.notes.frames);
        }
        let size = ir::size(heap, compiler.snapshots, heap.trace_address(global, trace.number)?)?;
        maps.add(&trace, size, &mut self.notes);
        Some(())
    }
}

//! What comes of each try at a trace: code, an abort, a barrier or a flush. Allocates.
//!
//! It works only as a trace begins, fails or ends.

use rustc_hash::FxHashSet;

use super::aborts::{self, Kind, Setback};
use super::recorder::{Moment, Running, TraceRecorder};
use super::texts::Texts;
use crate::jit::{Barrier, Counts, Flush, Limit};
use crate::luajit::Memory;
use crate::luajit::bytecode::{self, Instruction};
use crate::luajit::definitions::Definitions;

const MOST_SWITCHED_OFF: usize = 1024;

/// Real frames, leaf first, with their bases.
pub(super) type Frames = [(Running, u64)];

#[derive(Debug, Default)]
pub struct Outcomes {
    /// For the caller to take.
    pub counts: Counts,
    pub setback: Option<Setback>,
    had_code: bool,
    /// What a flush is due to, if the trace that has just failed ends in one.
    failure: Option<Flush>,
    /// The hot instructions of functions under `jit.off`. Some kinds keep coming back.
    switched_off: FxHashSet<u64>,
    texts: Texts,
}

/// What a step is looked at with.
pub(super) struct Context<'a, M> {
    pub recorder: &'a TraceRecorder<'a, M>,
    pub definitions: &'a Definitions,
}

impl Outcomes {
    fn set_back<M: Memory>(
        &mut self,
        context: &Context<M>,
        kind: Kind,
        start: (u64, u64),
        frames: &Frames,
    ) {
        let names = (context.recorder.heap, context.definitions, &mut self.texts);
        self.setback = Setback::new(kind, names, start, frames);
    }

    /// `has_code` is as it was before a step between traces. The compiler has done nothing since
    /// the last look, so a flush was the program's.
    pub(super) fn resume(&mut self, has_code: bool) {
        self.look_for_flush(has_code, Flush::Requested);
    }

    /// Whether `resume` would have nothing to do.
    #[inline]
    pub(super) fn has_seen(&self, has_code: bool) -> bool {
        self.had_code == has_code
    }

    /// Whether `rest` would have nothing to do.
    #[inline]
    pub(super) fn is_at_rest(&self, has_code: bool) -> bool {
        self.has_seen(has_code) && self.failure.is_none()
    }

    fn look_for_flush(&mut self, has_code: bool, cause: Flush) {
        if std::mem::replace(&mut self.had_code, has_code) && !has_code {
            self.counts.flushes[cause as usize] += 1;
        }
    }

    /// After a step that has left no trace under way. Only a lack of room makes it flush.
    pub(super) fn rest(&mut self, has_code: bool) {
        let cause = self.failure.take().unwrap_or(Flush::MaxTrace);
        self.look_for_flush(has_code, cause);
    }

    pub(super) fn abort<M: Memory>(&mut self, context: &Context<M>, frames: &Frames) -> Option<()> {
        let recorder = context.recorder;
        let in_builtin = matches!(frames.first(), Some((Running::Builtin(_), _)));
        let reason = aborts::reason(recorder, in_builtin);
        self.failure = reason.and_then(|reason| reason.flush);
        self.had_code |= recorder.has_code();
        // Until a trace has its number, the start is an earlier one's, whose function may be gone.
        (recorder.moment()?.number != 0).then_some(())?;
        self.set_back(context, Kind::Abort(reason?.text), recorder.start()?, frames);
        Some(())
    }

    /// After an abort, LuaJIT may have swapped the first instruction for one that never gets hot.
    /// The trace no longer keeps its function alive, so this needs memory that is checked.
    pub(super) fn abandon<M: Memory>(&mut self, context: &Context<M>) -> Option<()> {
        let (recorder, memory) = (context.recorder, context.recorder.heap.memory);
        let (proto, pc) = recorder.start().filter(|_| recorder.root() == Some(0))?;
        let (then, now) = (recorder.first_instruction()?.op(), Instruction(memory.u32(pc)?).op());
        let is_marked = recorder.heap.proto(proto).has_blacklisted_code()? && now == then + 1;
        if is_marked || (then, now) == (bytecode::ITERN, bytecode::ITERC) {
            self.set_back(context, Kind::Barrier(Barrier::Blacklisted), (proto, pc), &[]);
        }
        Some(())
    }

    /// The compiler was called, and began no trace.
    pub(super) fn decline<M: Memory>(&mut self, context: &Context<M>) -> Option<()> {
        let (recorder, pc) = (context.recorder, context.recorder.pc()?);
        let proto = recorder.heap.proto(recorder.proto()?);
        if self.switched_off.contains(&pc) || !proto.is_switched_off()? {
            return None;
        }
        if self.switched_off.len() == MOST_SWITCHED_OFF {
            self.switched_off.clear();
        }
        self.switched_off.insert(pc);
        let head = (proto.address, proto.address + recorder.heap.layout.objects.proto_size);
        self.set_back(context, Kind::Barrier(Barrier::SwitchedOff), head, &[]);
        Some(())
    }

    /// `frames` are those of the trace's last step.
    pub(super) fn compile<M: Memory>(
        &mut self,
        context: &Context<M>,
        frames: &Frames,
    ) -> Option<()> {
        match context.recorder.root()? {
            0 => self.counts.root_traces += 1,
            _ => self.counts.side_traces += 1,
        }
        // A builtin that is compiled returns to its caller, and the trace goes on.
        if let [(Running::Builtin(_), _), (Running::Lua { .. }, _), ..] = frames {
            let kind = Kind::Barrier(Barrier::Builtin);
            self.set_back(context, kind, context.recorder.start()?, frames);
        }
        Some(())
    }

    /// A side trace with nothing recorded in it leads straight to the interpreter.
    pub(super) fn give_up_exit<M: Memory>(
        &mut self,
        context: &Context<M>,
        frames: &Frames,
    ) -> Option<()> {
        let recorder = context.recorder;
        self.counts.side_traces += 1;
        let root = recorder.heap.trace(recorder.global, recorder.root()?.into())?;
        let is_full =
            u32::from(recorder.family()?.count) > recorder.parameters()?.limit(Limit::MaxSide)?;
        let kind = Kind::Barrier(if is_full { Barrier::MaxSide } else { Barrier::TrySide });
        self.set_back(context, kind, (root.proto, root.start), frames);
        Some(())
    }
}

/// The recorder's state between two traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub(super) has_code: bool,
    /// The last trace's machine code.
    pub(super) code: u64,
}

impl Pause {
    #[inline]
    pub fn at<M: Memory>(recorder: &TraceRecorder<M>, moment: Moment) -> Option<Self> {
        (moment.number == 0).then_some(())?;
        Some(Self { has_code: recorder.has_code(), code: recorder.code()? })
    }
}

//! The Lua frames that belong to one C frame, each checked against the next.

use super::cframe::CFrame;
use super::frame::{LuaFrame, RawFrame};
use super::machine::Machine;
use super::walker::Walker;
use crate::luajit::heap::{Callee, SLOT};
use crate::luajit::link::{self, Caller, Cursor, Pc};

/// The stack can run this far past its nominal end while an error is raised.
const STACK_SLACK: u64 = 16 * SLOT;

/// The frame at `cursor` and its caller. The inner `None` is a placeholder, which LuaJIT pushes
/// to raise some errors.
#[inline(always)]
pub(super) fn read<M: Machine>(
    cframe: &CFrame<M>,
    cursor: Cursor,
) -> Option<(Option<RawFrame>, Caller)> {
    let (heap, vm, base) = (cframe.heap, cframe.vm, cursor.base);
    let function = heap.frame_function(base)?;
    let caller = link::follow(heap, base, link::at(heap, base)?)?;
    if function == cframe.thread {
        return Some((None, caller));
    }
    let frame = match heap.callee(function)? {
        Callee::Lua { proto } => {
            let pc = match cursor.pc {
                Pc::Certain(pc) => heap.proto(proto).position(pc).map(|_| pc)?,
                Pc::Doubtful(pc) => heap.proto(proto).position(pc).map_or(0, |_| pc),
            };
            let called_by_c = matches!(caller, Caller::C(_));
            RawFrame::Lua(LuaFrame { vm, compiled: false, called_by_c, proto, pc, base })
        }
        Callee::Builtin { number } => RawFrame::Builtin { vm, number },
        Callee::C { address } => RawFrame::C { vm, address, base },
    };
    Some((Some(frame), caller))
}

impl<M: Machine> Walker<'_, M> {
    /// The frames of a coroutine that has saved its place, as it does before it calls C.
    pub(super) fn saved_segment(&mut self, cframe: &CFrame<M>) -> Option<()> {
        let base = match self.suspended.iter().position(|known| known.0 == cframe.thread) {
            Some(index) => self.suspended.swap_remove(index).1,
            None => {
                let field = cframe.thread + cframe.heap.layout.objects.thread_base;
                self.depend_on(field);
                cframe.heap.reference(field)?
            }
        };
        self.segment(cframe, Caller::Lua(Cursor { base, pc: Pc::Doubtful(cframe.saved_pc()?) }))
    }

    /// Pushes frames as far as the call from C. A walk that fails leaves none behind.
    pub(super) fn segment(&mut self, cframe: &CFrame<M>, top: Caller) -> Option<()> {
        let depth = self.frames.len();
        let walked = self.push_segment(cframe, top);
        if walked.is_none() && !self.is_truncated {
            self.frames.truncate(depth);
        }
        walked
    }

    pub(super) fn yielded_segment(&mut self, cframe: &CFrame<M>) -> Option<()> {
        let base = cframe.heap.reference(cframe.thread + cframe.heap.layout.objects.thread_base)?;
        let top = Caller::Lua(Cursor { base, pc: Pc::Doubtful(0) });
        self.push_frames(cframe, top).filter(|(below, floor)| below == floor).map(drop)
    }

    fn push_segment(&mut self, cframe: &CFrame<M>, top: Caller) -> Option<()> {
        let (below, floor) = self.push_frames(cframe, top)?;
        if below == floor {
            // Or else these are the frames of an earlier C frame, and this one has none yet.
            return (!cframe.has_frames_below()?).then_some(());
        }
        // Frames that remain must have a C frame of their own.
        (below > floor && cframe.previous()? != 0).then_some(())?;
        self.suspended.try_push((cframe.thread, below)).ok()
    }

    /// Gives the base at which the call from C was made, and the lowest that there is.
    #[inline(always)]
    fn push_frames(&mut self, cframe: &CFrame<M>, mut next: Caller) -> Option<(u64, u64)> {
        let (heap, objects) = (cframe.heap, &cframe.heap.layout.objects);
        let floor =
            heap.reference(cframe.thread + objects.thread_stack)? + objects.frame_slots * SLOT;
        let ceiling = heap.reference(cframe.thread + objects.thread_stack_end)? + STACK_SLACK;
        loop {
            let cursor = match next {
                Caller::Lua(cursor) => cursor,
                Caller::C(below) => return Some((below, floor)),
            };
            if cursor.base <= floor || cursor.base > ceiling || !cursor.base.is_multiple_of(SLOT) {
                return None;
            }
            let (frame, caller) = read(cframe, cursor)?;
            if let Some(dependencies) = &mut self.dependencies {
                link::each_word(heap, cursor.base, |address, word| {
                    dependencies.push((address, word))
                })?;
            }
            // A Lua function is known by its place, which the frame above it holds. But one that
            // C has called is named after its closure.
            if objects.gc64
                && !matches!(frame, Some(RawFrame::Lua(lua)) if lua.pc != 0 && !lua.called_by_c)
            {
                self.depend_on(cursor.base - 2 * SLOT);
            }
            frame.map_or(Some(()), |frame| self.push(frame))?;
            next = caller;
        }
    }
}

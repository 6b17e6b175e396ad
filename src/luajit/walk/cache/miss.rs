//! What the cache does about a part of a stack that it has not seen before.

use super::interner::{Interner, Node};
use super::levels::Level;
use super::site::Top;
use super::tables::OuterStack;
use crate::event::Marker;
use crate::luajit::heap::Trace;
use crate::luajit::link::{Cursor, Pc};
use crate::luajit::walk::cframe::CFrame;
use crate::luajit::walk::stack::walk_beyond;
use crate::luajit::walk::{Frames, MAX_DEPTH, Machine, RawFrame, segment, top};

pub(super) trait OnMiss<M> {
    fn new_outer_stack(&self) -> Option<Box<OuterStack>>;
    fn names_closures_alike(&mut self, cframe: &CFrame<M>, base: u64) -> Option<bool>;
    /// The stack beyond `cframe`, whose dependencies go into `known`.
    fn outer_stack(&mut self, cframe: &CFrame<M>, known: &mut OuterStack) -> Option<Node>;
    /// The stack whose leaf is the last of `levels`, at `pc`, which in a trace is a return address.
    fn step(
        &mut self,
        cframe: &CFrame<M>,
        levels: &[Level],
        pc: u64,
        trace: Option<u32>,
    ) -> Option<Node>;
    /// The truncated stack of `top` and its `caller`, which is a base and a place.
    fn leaf(&mut self, cframe: &CFrame<M>, top: Top, caller: Option<(u64, u64)>) -> Option<Node>;
}

/// For the fast path, which may not allocate.
pub(super) struct GiveUp;

/// Walks the missing part, and interns it.
pub(super) struct WalkAgain<'a, N> {
    pub natives: bool,
    pub interner: &'a mut N,
    pub scratch: &'a mut Frames,
}

impl<M> OnMiss<M> for GiveUp {
    #[inline(always)]
    fn new_outer_stack(&self) -> Option<Box<OuterStack>> {
        None
    }

    #[inline(always)]
    fn names_closures_alike(&mut self, _: &CFrame<M>, _: u64) -> Option<bool> {
        None
    }

    #[inline(always)]
    fn outer_stack(&mut self, _: &CFrame<M>, _: &mut OuterStack) -> Option<Node> {
        None
    }

    #[inline(always)]
    fn step(&mut self, _: &CFrame<M>, _: &[Level], _: u64, _: Option<u32>) -> Option<Node> {
        None
    }

    #[inline(always)]
    fn leaf(&mut self, _: &CFrame<M>, _: Top, _: Option<(u64, u64)>) -> Option<Node> {
        None
    }
}

impl<M: Machine, N: Interner> OnMiss<M> for WalkAgain<'_, N> {
    fn new_outer_stack(&self) -> Option<Box<OuterStack>> {
        Some(Box::default())
    }

    fn names_closures_alike(&mut self, cframe: &CFrame<M>, base: u64) -> Option<bool> {
        Some(self.interner.names_closures_alike(frame_at(cframe, base, 0)?))
    }

    fn outer_stack(&mut self, cframe: &CFrame<M>, known: &mut OuterStack) -> Option<Node> {
        walk_beyond(cframe, known.resumes_at, self.natives, self.scratch, &mut known.dependencies)?;
        known.has_lua = self.scratch.iter().any(|frame| matches!(frame, RawFrame::Lua(_)));
        Some(self.interner.extend(0, None, self.scratch))
    }

    fn step(
        &mut self,
        cframe: &CFrame<M>,
        levels: &[Level],
        pc: u64,
        trace: Option<u32>,
    ) -> Option<Node> {
        let frame_at = |level: &Level, pc| frame_at(cframe, level.base, pc);
        let (level, lower) = levels.split_last()?;
        let caller = match lower.last() {
            Some(below) => Some(frame_at(below, level.caller_pc & !1)?),
            None => None,
        };
        let frames = &mut *self.scratch;
        frames.clear();
        if let Some(number) = trace {
            let trace = trace_at(cframe, number, pc)?;
            let frame = frame_at(level, trace.start + 4)?;
            let inlined = top::trace_frames(cframe.heap.memory, cframe.vm, &trace, pc - 1);
            frames.extend(inlined.take(MAX_DEPTH));
            let at_base = (frames.len() > 1).then(|| frames.pop()).flatten();
            frames.push(top::compiled(frame, at_base));
        } else {
            // What a C function has called shows only on the C stack.
            let is_whole = |frame: &RawFrame| !self.natives || !matches!(frame, RawFrame::C { .. });
            frames.push(frame_at(level, pc).filter(is_whole)?);
        }
        Some(self.interner.extend(level.below, caller, frames))
    }

    fn leaf(&mut self, cframe: &CFrame<M>, top: Top, caller: Option<(u64, u64)>) -> Option<Node> {
        let frames = &mut *self.scratch;
        frames.clear();
        frames.push(match top.trace {
            Some(number) => {
                let trace = trace_at(cframe, number, top.pc)?;
                top::trace_frames(cframe.heap.memory, cframe.vm, &trace, top.pc - 1).next()?
            }
            None => frame_at(cframe, top.base, top.pc)?,
        });
        if let Some((base, pc)) = caller {
            frames.push(frame_at(cframe, base, pc)?);
        }
        frames.push(RawFrame::Marker(Marker::Truncated));
        Some(self.interner.extend(0, None, frames))
    }
}

fn frame_at<M: Machine>(cframe: &CFrame<M>, base: u64, pc: u64) -> Option<RawFrame> {
    segment::read(cframe, Cursor { base, pc: Pc::Doubtful(pc) })?.0
}

fn trace_at<M: Machine>(cframe: &CFrame<M>, number: u32, address: u64) -> Option<Trace> {
    cframe.heap.trace(cframe.global, number).filter(|trace| trace.code.contains(&address))
}

//! Follows only the innermost frame, which is all that Tarantool's memprof keeps.

use super::interner::Node;
use super::miss::OnMiss;
use super::site::Top;
use super::tables::{Generation, Step, Steps, callee, word};
use crate::luajit::Memory;
use crate::luajit::heap::{Callee, SLOT};
use crate::luajit::link::{self, Caller, Cursor, Pc};
use crate::luajit::walk::cframe::CFrame;

/// In place of the stack below a step, so that no step of a whole stack is taken for it.
const NOTHING: Node = Node::MAX;

/// `top` is in the Lua stack at `stack`.
#[inline(always)]
pub(super) fn follow<M: Memory>(
    steps: &mut Steps,
    generation: Generation,
    cframe: &CFrame<M>,
    (stack, top): (u64, Top),
    on_miss: &mut impl OnMiss<M>,
) -> Option<Node> {
    let heap = cframe.heap;
    (top.base > stack + heap.layout.objects.frame_slots * SLOT).then_some(())?;
    let (mut function, mut pc, mut caller) = (0, top.pc, None);
    if top.trace.is_none() {
        let running = callee(heap, top.base)?;
        function = word(running);
        match running {
            Callee::Lua { .. } => {}
            Callee::C { .. } => pc = 0,
            Callee::Builtin { .. } => {
                let link = link::at(heap, top.base)?;
                let Caller::Lua(Cursor { base, pc: Pc::Certain(at) | Pc::Doubtful(at) }) =
                    link::follow(heap, top.base, link)?
                else {
                    return None;
                };
                // A builtin has no place of its own, which leaves room for its caller.
                (pc, caller) = (word(callee(heap, base)?), Some((base, at)));
            }
        }
    }
    let caller_pc = caller.map_or(0, |(_, at)| at);
    let step = Step { caller_pc, function, pc, below: NOTHING, generation };
    step.take(steps, || on_miss.leaf(cframe, top, caller))
}

//! Follows the trace recorder, one bytecode at a time. Allocates.
//!
//! The interpreter runs each bytecode as soon as it is recorded, so the calls that a trace inlines
//! are on the real stack meanwhile.

pub use super::ir::learn_from_trace;
use super::ir::{BIAS, Ir, live_at_exit};
use super::landmarks;
use super::maps::{Node, NodeFunction, NodeId, TraceMap, TraceMaps};
use super::outcomes::Context;
pub use super::outcomes::{Outcomes, Pause};
pub use super::recorder::{Moment, TraceRecorder};
use crate::luajit::Memory;
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::Heap;
use crate::luajit::names::CallSite;

/// One step of the recorder.
#[derive(Clone, Copy)]
pub struct Step {
    /// Of a step that came between traces.
    pub pause: Option<Pause>,
    pub before: Moment,
    pub after: Moment,
    pub has_failed: bool,
}

/// The trace that is being recorded.
#[derive(Debug, Default)]
pub struct Watcher {
    map: TraceMap,
    /// The index of the first IR instruction of each bytecode that has any, and its leaf.
    steps: Vec<(usize, Option<NodeId>)>,
    /// The last step's nodes, from the base up.
    path: Vec<NodeId>,
    frames: Vec<(NodeFunction, u64)>,
    /// Whether the last step ended in an error, which the next one deals with.
    has_failed: bool,
    /// Whether the recorder has got past the trace's beginning.
    has_recorded: bool,
    outcomes: Outcomes,
}

impl Watcher {
    /// Gives what has come of the step, unless it has only added to a trace.
    pub fn step<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        Step { pause, before, after, has_failed }: Step,
        definitions: &Definitions,
        maps: &mut TraceMaps,
    ) -> Option<&mut Outcomes> {
        let context = &Context { recorder, definitions };
        let had_failed = std::mem::replace(&mut self.has_failed, has_failed);
        if let Some(pause) = pause {
            self.outcomes.resume(pause.has_code);
            self.begin();
        }
        if has_failed {
            self.read_frames(recorder, if pause.is_some() { after } else { before });
            self.outcomes.abort(context, &self.frames);
        } else if after.number != 0 && (pause.is_some() || had_failed) {
            self.begin();
            self.has_recorded = true;
            self.note(recorder, 0, after, definitions);
        } else if after.number != 0 {
            self.note_step(recorder, before, definitions);
            return None;
        } else {
            if pause.is_none() && !had_failed {
                self.note_step(recorder, before, definitions);
            }
            self.end(context, pause, [before, after], maps);
            self.outcomes.rest(recorder.has_code());
        }
        Some(&mut self.outcomes)
    }

    /// After a step that has left no trace under way.
    fn end<M: Memory>(
        &mut self,
        context: &Context<M>,
        pause: Option<Pause>,
        [before, after]: [Moment; 2],
        maps: &mut TraceMaps,
    ) -> Option<()> {
        let recorder = context.recorder;
        let number = match pause {
            None => before.number,
            Some(pause) if recorder.code()? == pause.code => return self.outcomes.decline(context),
            // One step has made a whole trace.
            Some(_) => recorder.family()?.newest,
        };
        maps.count += 1;
        if recorder.heap.trace(recorder.global, number.into()).is_none() {
            return self.outcomes.abandon(context);
        }
        if self.has_recorded {
            self.outcomes.compile(context, &self.frames);
        } else {
            self.note(recorder, 0, after, context.definitions);
            self.outcomes.give_up_exit(context, &self.frames);
        }
        self.finish(recorder, number.into(), maps)
    }

    /// Leaves none if they cannot all be read.
    fn read_frames<M: Memory>(&mut self, recorder: &TraceRecorder<M>, moment: Moment) {
        if recorder.frames(moment, &mut self.frames).is_none() {
            self.frames.clear();
        }
    }

    fn note_step<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        before: Moment,
        definitions: &Definitions,
    ) {
        let index = before.next_reference.saturating_sub(BIAS) as usize;
        self.note(recorder, index, before, definitions);
    }

    fn begin(&mut self) {
        self.map = TraceMap::default();
        self.steps.clear();
        self.path.clear();
        self.has_recorded = false;
    }

    fn note<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        index: usize,
        moment: Moment,
        definitions: &Definitions,
    ) {
        // The recorder can take instructions back.
        while self.steps.pop_if(|&mut (first, _)| first >= index).is_some() {}
        self.read_frames(recorder, moment);
        let leaf = self.intern(recorder.heap, definitions);
        self.steps.push((index, leaf));
    }

    /// Shares the last step's nodes for as long as they are on the same lines.
    fn intern<M: Memory>(&mut self, heap: Heap<M>, definitions: &Definitions) -> Option<NodeId> {
        let place = |function| match function {
            NodeFunction::Lua { proto, pc } => (proto, heap.proto(proto).line(pc)),
            NodeFunction::Builtin(number) => (number.into(), None),
        };
        let mut caller = None;
        for (depth, &(callee, base)) in self.frames.iter().rev().enumerate() {
            let is_leaf = depth + 1 == self.frames.len();
            let last = self.path.get(depth).map(|&node| self.map.nodes[usize::from(node)].callee);
            // A caller's exact place names its callee.
            if !last.is_some_and(|last| last == callee || (is_leaf && place(last) == place(callee)))
            {
                let node = NodeId::try_from(self.map.nodes.len()).ok()?;
                self.path.truncate(depth);
                self.map.nodes.push(Node { caller: self.path.last().copied(), callee });
                self.path.push(node);
                if let (NodeFunction::Lua { proto, .. }, Some(site)) = (callee, &caller)
                    && definitions.name(heap.proto(proto)).is_none()
                {
                    self.map
                        .names
                        .extend(CallSite::name_of(site, proto).map(|name| (node, name[..].into())));
                }
            }
            caller = match callee {
                NodeFunction::Lua { proto, pc } => {
                    Some(CallSite { proto: heap.proto(proto), base, pc })
                }
                NodeFunction::Builtin(_) => None,
            };
        }
        self.path.get(self.frames.len().checked_sub(1)?).copied()
    }

    fn finish<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        number: u32,
        maps: &mut TraceMaps,
    ) -> Option<()> {
        let (heap, compiler) = (recorder.heap, recorder.compiler);
        let trace = heap.trace(recorder.global, number)?;
        let ir = Ir::read(heap, compiler.snapshots, heap.trace_address(recorder.global, number)?)?;
        let step_at = |index| {
            self.steps.get(self.steps.partition_point(|&(first, _)| first <= index).checked_sub(1)?)
        };
        let originals = ir.originals();
        let mut leaves: Vec<_> = originals.iter().map(|&original| step_at(original?)?.1).collect();

        let mut map = std::mem::take(&mut self.map);
        // TNEW, TDUP, CNEW and CNEWI can be sunk.
        let is_allocation =
            |&index: &usize| ir.instructions[index].op.wrapping_sub(compiler.new_table) < 4;
        let allocations = || (0..leaves.len()).filter(is_allocation);
        let first_recorded = self.steps.get(1).map_or(leaves.len(), |&(first, _)| first);
        let replayed: Vec<_> = allocations().take_while(|&index| index < first_recorded).collect();
        let sunk: Vec<_> =
            allocations().filter(|&index| ir.instructions[index].is_sunk()).collect();
        if !replayed.is_empty() {
            let inherited = map.inherit(recorder, ir.parent(), maps).unwrap_or_default();
            replayed
                .into_iter()
                .zip(inherited)
                .for_each(|(index, leaf)| leaves[index] = leaf.or(leaves[index]));
        }
        map.sunk = sunk.into_iter().map(|index| (index, leaves[index])).collect();

        let spans = landmarks::spans(heap.memory, compiler, &ir, &trace)?;
        // What follows the last landmark closes the loop, or leaves for another trace.
        let tail = ((trace.code.end - trace.code.start) as u32, self.steps.last()?.1);
        for (end, leaf) in spans.into_iter().map(|(end, index)| (end, leaves[index])).chain([tail])
        {
            map.spans.pop_if(|last| last.1 == leaf);
            map.spans.push((end, leaf));
        }
        map.nodes.shrink_to_fit();
        map.spans.shrink_to_fit();
        maps.insert(number, TraceMap { code: trace.code, start: trace.start, ..map });
        Some(())
    }
}

impl TraceMap {
    /// A side trace opens with the allocations that its parent has put off until that exit.
    /// Gives their leaves, in order.
    fn inherit<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        [parent, exit]: [u16; 2],
        maps: &TraceMaps,
    ) -> Option<Vec<Option<NodeId>>> {
        let address = recorder.heap.trace_address(recorder.global, parent.into())?;
        let parent = maps.get(parent.into())?;
        let live = live_at_exit(recorder.heap, recorder.compiler.snapshots, address, exit)?;
        let first_mentions =
            live.iter().enumerate().filter(|&(at, index)| !live[..at].contains(index));
        let sunk = first_mentions
            .filter_map(|(_, index)| parent.sunk.iter().find(|sunk| sunk.0 == *index));
        Some(sunk.map(|&(_, leaf)| self.adopt(parent, leaf?)).collect())
    }
}

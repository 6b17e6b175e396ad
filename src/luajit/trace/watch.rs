//! Follows the trace recorder, one bytecode at a time. Allocates.
//!
//! The interpreter runs each bytecode as soon as it is recorded, so the calls that a trace inlines
//! are on the real stack meanwhile.

use super::aborts::{self, Abort};
use super::ir::{BIAS, Ir, live_at_exit};
use super::{Node, NodeFunction, NodeId, TraceMap, TraceMaps, landmarks};
use crate::luajit::Memory;
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::{Callee, Heap, SLOT};
use crate::luajit::layout::Compiler;
use crate::luajit::link::{self, Caller, Pc};
use crate::luajit::names::CallSite;

/// The recorder's state, before or after one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// 0 between traces.
    number: u16,
    next_reference: u32,
    /// Where the current frame is in the recorder's own slots, which are four bytes each.
    frame: u64,
}

/// A VM, stopped around one step of its recorder.
pub struct TraceRecorder<'a, M> {
    pub heap: Heap<'a, M>,
    pub compiler: &'a Compiler,
    pub global: u64,
    pub thread: u64,
}

impl Moment {
    pub fn is_between_traces(self) -> bool {
        self.number == 0
    }
    /// Most steps emit no instruction, and are of no interest.
    pub fn differs(self, other: Self) -> bool {
        (self.number, self.next_reference) != (other.number, other.next_reference)
    }
}

impl<M: Memory> TraceRecorder<'_, M> {
    fn state(&self) -> u64 {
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

    /// The real frames that the trace has inlined, leaf first, and the one at its base.
    fn frames(&self, moment: Moment, frames: &mut Vec<(NodeFunction, u64)>) -> Option<()> {
        let heap = self.heap;
        let mut base = heap.reference(self.thread + heap.layout.objects.thread_base)?;
        let inlined_slots = moment.frame.checked_sub(self.state() + self.compiler.first_frame)? / 4;
        let floor = base.checked_sub(inlined_slots * SLOT)?;
        let mut pc = self.pc()? + 4;
        frames.clear();
        loop {
            let function = match heap.callee(heap.frame_function(base)?)? {
                Callee::Lua { proto } => NodeFunction::Lua {
                    proto,
                    pc: heap.proto(proto).position(pc).map_or(0, |_| pc),
                },
                Callee::Builtin { number } => NodeFunction::Builtin(number),
                Callee::C { .. } => return None,
            };
            frames.push((function, base));
            match link::follow(heap, base, link::at(heap, base)?)? {
                Caller::Lua(caller) if base > floor && caller.base >= floor => {
                    let (Pc::Certain(caller_pc) | Pc::Doubtful(caller_pc)) = caller.pc;
                    (base, pc) = (caller.base, caller_pc);
                }
                _ => return Some(()),
            }
        }
    }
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
}

impl Watcher {
    /// Takes in a step that ended normally.
    pub fn step<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        (before, after): (Moment, Moment),
        definitions: &Definitions,
        maps: &mut TraceMaps,
    ) {
        let had_failed = std::mem::take(&mut self.has_failed);
        if after.number != 0 && (before.number == 0 || had_failed) {
            self.begin();
            self.note(recorder, 0, after, definitions);
        } else if !had_failed && before.number != 0 {
            self.note(
                recorder,
                before.next_reference.saturating_sub(BIAS) as usize,
                before,
                definitions,
            );
        }
        if after.number == 0 {
            maps.count += 1;
            self.finish(recorder, before.number.into(), maps);
            self.begin();
        }
    }

    /// Takes in a step that raised an error.
    pub fn fail<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        before: Moment,
        definitions: &Definitions,
    ) -> Option<Abort> {
        self.has_failed = true;
        recorder.frames(before, &mut self.frames).unwrap_or_default();
        aborts::describe(recorder, self.frames.iter().map(|&(function, _)| function), definitions)
    }

    fn begin(&mut self) {
        self.map = TraceMap::default();
        self.steps.clear();
        self.path.clear();
    }

    fn note<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        index: usize,
        moment: Moment,
        definitions: &Definitions,
    ) {
        // The recorder can take instructions back.
        self.steps.truncate(self.steps.partition_point(|&(first, _)| first < index));
        let leaf = recorder
            .frames(moment, &mut self.frames)
            .and_then(|()| self.intern(recorder.heap, definitions));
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

    /// Does nothing if the trace was abandoned.
    fn finish<M: Memory>(
        &mut self,
        recorder: &TraceRecorder<M>,
        number: u32,
        maps: &mut TraceMaps,
    ) -> Option<()> {
        let (heap, compiler) = (recorder.heap, recorder.compiler);
        let trace = heap.trace(recorder.global, number).filter(|_| number != 0)?;
        let ir = Ir::read(heap, heap.trace_address(recorder.global, number)?)?;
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
        let live = live_at_exit(recorder.heap, address, exit)?;
        let first_mentions =
            live.iter().enumerate().filter(|&(at, index)| !live[..at].contains(index));
        let sunk = first_mentions
            .filter_map(|(_, index)| parent.sunk.iter().find(|sunk| sunk.0 == *index));
        Some(sunk.map(|&(_, leaf)| self.adopt(parent, leaf?)).collect())
    }

    fn adopt(&mut self, parent: &Self, leaf: NodeId) -> Option<NodeId> {
        let chain: Vec<_> =
            std::iter::successors(Some(leaf), |&node| parent.nodes[usize::from(node)].caller)
                .collect();
        let mut caller = None;
        for original in chain.into_iter().rev() {
            let node = NodeId::try_from(self.nodes.len()).ok()?;
            self.nodes.push(Node { caller, callee: parent.nodes[usize::from(original)].callee });
            let name = parent.names.iter().find(|(named, _)| *named == original);
            self.names.extend(name.map(|(_, name)| (node, name.clone())));
            caller = Some(node);
        }
        caller
    }
}

/// Finds the numbers of TNEW and NEWREF in a trace that stores a new key in a new table.
pub fn learn_operations<M: Memory>(heap: Heap<M>, trace: u64) -> Option<(u8, u8)> {
    let ir = Ir::read(heap, trace)?;
    let new_table = ir.instructions.iter().filter(|i| i.is_table()).map(|i| i.op).max()?;
    let hash_store = new_table.checked_sub(6)?;
    let new_key = ir.instructions.iter().filter(|i| i.op == hash_store).find_map(|&store| {
        ir.operand(store, 0)
            .filter(|&key| ir.operand(key, 0).is_some_and(|table| table.op == new_table))
    })?;
    let is_plausible =
        (50..70).contains(&new_key.op) && new_table < 100 && ir.snapshots.first() == Some(&1);
    is_plausible.then_some((new_table, new_key.op))
}

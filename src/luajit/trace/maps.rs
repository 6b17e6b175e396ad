//! The Lua frames behind each stretch of each trace's machine code.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::luajit::heap::Trace;
use crate::luajit::walk::{LuaFrame, RawFrame, VmSlot};

/// One frame of an inlined stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Node {
    /// `None` for the frame at the trace's base.
    pub caller: Option<NodeId>,
    pub callee: NodeFunction,
}

pub(super) type NodeId = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeFunction {
    Lua { proto: u64, pc: u64 },
    Builtin(u8),
}

/// The inlined stacks of one trace.
#[derive(Debug, Default)]
pub(super) struct TraceMap {
    pub code: Range<u64>,
    pub start: u64,
    pub nodes: Vec<Node>,
    /// Where each stretch of machine code ends, as an offset, and its leaf.
    pub spans: Vec<(u32, Option<NodeId>)>,
    /// The call-site names of the inlined functions that have no other.
    pub names: Vec<(NodeId, Box<[u8]>)>,
    /// The allocations that the trace puts off, and that a side trace may make in its place.
    /// Each is an index in the IR, and a leaf.
    pub sunk: Vec<(usize, Option<NodeId>)>,
}

impl TraceMap {
    /// Copies one of a parent trace's stacks, and gives its new leaf.
    pub fn adopt(&mut self, parent: &Self, leaf: NodeId) -> Option<NodeId> {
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

/// By trace number. An entry outlives its trace, until another takes its number.
#[derive(Debug, Default)]
pub struct TraceMaps {
    maps: Vec<Option<Box<TraceMap>>>,
    by_address: BTreeMap<u64, u32>,
    pub(super) count: u64,
}

/// What stands in an inlined frame's `base`, which no slot of a stack can equal.
fn handle(number: u32, node: NodeId) -> u64 {
    (u64::from(number) << 16 | u64::from(node)) << 1 | 1
}

impl TraceMaps {
    pub(super) fn get(&self, number: u32) -> Option<&TraceMap> {
        self.maps.get(number as usize)?.as_deref()
    }

    /// Goes up as each trace is finished or abandoned. Only then can an address come to hold other code.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The last trace to have had machine code at `address`.
    pub fn number_at(&self, address: u64) -> Option<u32> {
        self.by_address.range(..=address).next_back().map(|(_, &number)| number)
    }

    /// The frames that `trace` runs at `address`, leaf first, down to the one at its base.
    pub fn frames(
        &self,
        vm: VmSlot,
        trace: &Trace,
        address: u64,
    ) -> Option<impl Iterator<Item = RawFrame>> {
        let map = self
            .get(trace.number)
            .filter(|map| map.code == trace.code && map.start == trace.start)?;
        let offset = address.checked_sub(map.code.start)?;
        let (_, leaf) =
            map.spans.get(map.spans.partition_point(|&(end, _)| u64::from(end) <= offset))?;
        let nodes =
            std::iter::successors(Some((*leaf)?), |&node| map.nodes[usize::from(node)].caller);
        Some(nodes.map(move |node| match map.nodes[usize::from(node)].callee {
            NodeFunction::Lua { proto, pc } => {
                let base = handle(trace.number, node);
                RawFrame::Lua(LuaFrame { vm, compiled: true, called_by_c: false, proto, pc, base })
            }
            NodeFunction::Builtin(number) => RawFrame::Builtin { vm, number },
        }))
    }

    /// The name under which an inlined frame's function was called.
    pub fn name(&self, frame: &LuaFrame) -> Option<&[u8]> {
        let number = (frame.base >> 17) as u32;
        let names = &self.get(number).filter(|_| frame.is_inlined())?.names;
        names
            .iter()
            .find(|(node, _)| handle(number, *node) == frame.base)
            .map(|(_, name)| &name[..])
    }

    pub(super) fn insert(&mut self, number: u32, map: TraceMap) {
        let index = number as usize;
        self.maps.resize_with(self.maps.len().max(index + 1), || None);
        if let Some(old) = &self.maps[index]
            && self.by_address.get(&old.code.start) == Some(&number)
        {
            self.by_address.remove(&old.code.start);
        }
        while let Some((&flushed, _)) = self.by_address.range(map.code.clone()).next() {
            self.by_address.remove(&flushed);
        }
        self.by_address.insert(map.code.start, number);
        self.maps[index] = Some(Box::new(map));
    }
}

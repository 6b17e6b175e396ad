//! Ties a trace's machine code to the Lua lines that it was compiled from.
//!
//! LuaJIT keeps no such table. We watch its recorder, which gives the call stack behind each IR
//! instruction ([`watch`]); match the copy of a loop's body to its original ([`ir`]); and line the
//! IR up with the machine code by the calls, guards and arithmetic in both ([`landmarks`]).
//!
//! Only the lookups in this file are fit for a signal handler.

pub mod aborts;
mod align;
mod ir;
mod landmarks;
pub mod watch;

use std::collections::BTreeMap;
use std::ops::Range;

use super::heap::Trace;
use super::walk::{LuaFrame, RawFrame, VmSlot};

/// One frame of an inlined stack.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Node {
    /// `None` for the frame at the trace's base.
    caller: Option<NodeId>,
    callee: NodeFunction,
}

type NodeId = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NodeFunction {
    Lua { proto: u64, pc: u64 },
    Builtin(u8),
}

/// The inlined stacks of one trace.
#[derive(Debug, Default)]
struct TraceMap {
    code: Range<u64>,
    start: u64,
    nodes: Vec<Node>,
    /// Where each stretch of machine code ends, as an offset, and its leaf.
    spans: Vec<(u32, Option<NodeId>)>,
    /// The call-site names of the inlined functions that have no other.
    names: Vec<(NodeId, Box<[u8]>)>,
    /// The allocations that the trace puts off, and that a side trace may make in its place.
    /// Each is an index in the IR, and a leaf.
    sunk: Vec<(usize, Option<NodeId>)>,
}

/// By trace number. An entry outlives its trace, until another takes its number.
#[derive(Debug, Default)]
pub struct TraceMaps {
    maps: Vec<Option<Box<TraceMap>>>,
    by_address: BTreeMap<u64, u32>,
    count: u64,
}

/// What stands in an inlined frame's `base`, which no slot of a stack can equal.
fn handle(number: u32, node: NodeId) -> u64 {
    (u64::from(number) << 16 | u64::from(node)) << 1 | 1
}

impl TraceMaps {
    fn get(&self, number: u32) -> Option<&TraceMap> {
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

    fn insert(&mut self, number: u32, map: TraceMap) {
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

//! Writes records. Signal-safe.

use ljprof_core::event::{Block, Role, VmId, VmState};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::luajit::walk::cache::Node;
use ljprof_core::luajit::walk::{MAX_DEPTH, RawFrame};
use rustc_hash::FxHashMap;

use super::describe::{self, Description, Key, Searches};
use super::ring::Producer;
use super::{SLOT_BITS, SLOTS, Sampled, Tag};
use crate::view::View;
use crate::vms;

/// With more nodes than this, the numbering starts again.
const NODES: usize = 50_000;

pub struct Writer {
    pub ring: Producer,
    /// The reader's current stack, root first. It never grows past its first capacity.
    current: Vec<RawFrame>,
    /// What each slot holds, and the generation in which it was described.
    slots: Vec<(Key, u64)>,
    searches: Searches,
    generation: u64,
    code_epoch: u64,
    /// The stacks that the reader has numbered, by parent and leaf.
    nodes: FxHashMap<(Node, Key, (Role, u32)), Node>,
    nodes_generation: u64,
    /// The current stack, if it is a node.
    node: Option<Node>,
    /// Samples are scaled by it, so if its record is dropped it is sent again.
    unsent_interval: Option<u64>,
}

impl Producer {
    #[inline(always)]
    pub(super) fn header(&mut self, tag: Tag, flags: u8, value: u64) {
        self.put(header(tag, flags, value));
    }
}

#[inline(always)]
fn header(tag: Tag, flags: u8, value: u64) -> u64 {
    tag as u64 | u64::from(flags) << 8 | value << 16
}

impl Writer {
    pub(super) fn new(ring: Producer) -> Self {
        Self {
            ring,
            current: Vec::with_capacity(MAX_DEPTH + 8),
            slots: vec![((0, 0), 0); SLOTS],
            searches: Searches::default(),
            generation: 1,
            code_epoch: 0,
            nodes: FxHashMap::default(),
            nodes_generation: 0,
            node: None,
            unsent_interval: None,
        }
    }

    /// Makes `frames`, which are leaf first, the current stack.
    pub fn stack(&mut self, view: &View, frames: &[RawFrame]) {
        self.refresh();
        self.node = None;
        let pairs = self.current.iter().zip(frames.iter().rev());
        let kept = pairs.take_while(|(sent, new)| sent.looks_like(new)).count();
        if kept < self.current.len() || kept == 0 {
            self.ring.header(Tag::Keep, 0, kept as u64);
            self.current.truncate(kept);
        }
        for index in (0..frames.len() - kept).rev() {
            self.push(view, frames[index], frames.get(index + 1).copied());
            self.current.push(frames[index]);
        }
    }

    /// Forgets what may be stale. Nodes hold for as long as the number that this gives stays the same.
    #[inline(always)]
    pub fn refresh(&mut self) -> u64 {
        let code_epoch = vms::code_epoch();
        if self.code_epoch != code_epoch
            || self.nodes.len() > NODES && self.nodes_generation == self.generation
        {
            self.code_epoch = code_epoch;
            self.forget();
        }
        self.generation
    }

    /// Numbers the stack made of `frames`, which are leaf first, above `parent`. Not signal-safe.
    pub fn extend(
        &mut self,
        view: &View,
        mut parent: Node,
        mut caller: Option<RawFrame>,
        frames: &[RawFrame],
    ) -> Node {
        if self.nodes_generation != self.generation {
            self.nodes_generation = self.generation;
            self.nodes.clear();
            self.ring.header(Tag::Use, 1, 0);
            self.node = Some(0);
            self.current.clear();
        }
        for &frame in frames.iter().rev() {
            let key = (parent, describe::narrow_key(view, frame, caller), place(view, frame));
            parent = self.nodes.get(&key).copied().unwrap_or_else(|| {
                let node = self.nodes.len() as Node + 1;
                self.use_node(parent);
                self.push(view, frame, caller);
                self.ring.header(Tag::Bind, 0, 0);
                self.nodes.insert(key, node);
                self.node = Some(node);
                node
            });
            caller = Some(frame);
        }
        parent
    }

    /// Makes a node the current stack.
    #[inline(always)]
    pub fn use_node(&mut self, node: Node) {
        if self.node.replace(node) != Some(node) {
            self.ring.header(Tag::Use, 0, node.into());
            self.current.clear();
        }
    }

    fn push(&mut self, view: &View, frame: RawFrame, caller: Option<RawFrame>) {
        let key = describe::key(frame, caller);
        let slot = ((key.0 ^ key.1.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            >> (64 - SLOT_BITS)) as usize;
        if self.slots[slot] != (key, self.generation) {
            self.slots[slot] = (key, self.generation);
            let (ring, searches) = (&mut self.ring, &mut self.searches);
            Description { ring, searches, slot: slot as u64, view }.write(frame, caller);
            // The descriptions of one deep stack can be larger than the ring.
            self.ring.publish();
        }
        let (role, line) = place(view, frame);
        self.ring.header(Tag::Push, role as u8, slot as u64 | u64::from(line) << SLOT_BITS);
    }

    #[cold]
    fn forget(&mut self) {
        self.generation += 1;
        self.node = None;
        self.current.clear();
    }

    #[inline(always)]
    fn commit(&mut self) {
        if !self.ring.commit() {
            self.forget();
        }
    }

    pub fn backtrace(&mut self, view: &View, frames: &[RawFrame]) {
        self.stack(view, frames);
        self.ring.header(Tag::Backtrace, 0, 0);
    }

    pub fn sample(
        &mut self,
        vm: Option<VmId>,
        state: VmState,
        time: u64,
        nanos: u64,
        intervals: u16,
    ) {
        let vm = vm.map_or(0, |vm| u64::from(vm.0));
        self.ring.header(Tag::Sample, state as u8, vm | u64::from(intervals) << 32);
        self.ring.put(time);
        self.ring.put(nanos);
        self.commit();
    }

    #[inline(always)]
    pub fn alloc(&mut self, block: Block, is_sampled: bool) {
        self.event([header(Tag::Alloc, is_sampled.into(), block.size), block.address]);
    }

    #[inline(never)]
    pub fn realloc(&mut self, old: Block, new: Block, sampled: Sampled) {
        self.ring.header(
            Tag::Realloc,
            u8::from(sampled.new) | u8::from(sampled.old) << 1,
            new.size,
        );
        [new.address, old.address, old.size].into_iter().for_each(|word| self.ring.put(word));
        self.commit();
    }

    #[inline(always)]
    pub fn free(&mut self, block: Block, was_sampled: bool, has_stack: bool) {
        self.event(free(block, was_sampled, has_stack));
    }

    /// The collector's free of a block that was not sampled, if that takes nothing but stores.
    #[inline(always)]
    pub fn try_sweep(&mut self, block: Block) -> bool {
        self.ring.try_event(free(block, false, false))
    }

    #[inline(always)]
    fn event(&mut self, words: [u64; 2]) {
        if !self.ring.try_event(words) {
            self.put_and_commit(words[0], words[1]);
        }
    }

    #[inline(never)]
    fn put_and_commit(&mut self, header: u64, word: u64) {
        self.ring.put(header);
        self.ring.put(word);
        self.commit();
    }

    pub fn out_of_memory(&mut self, size: u64) {
        self.ring.header(Tag::OutOfMemory, 0, 0);
        self.ring.put(size);
        self.commit();
    }

    pub fn collector(&mut self, time: u64, collector: GcState) {
        if let Some(interval) = self.unsent_interval {
            self.interval(interval);
        }
        let flags =
            collector.white | u8::from(collector.sweeping) << 2 | u8::from(collector.paused) << 3;
        self.ring.header(Tag::Collector, flags, collector.bytes);
        self.ring.put(time);
        self.ring.put(collector.estimate);
        self.commit();
    }

    pub fn interval(&mut self, bytes: u64) {
        self.ring.header(Tag::Interval, 0, 0);
        self.ring.put(bytes);
        self.unsent_interval = (!self.ring.commit()).then_some(bytes);
        if self.unsent_interval.is_some() {
            self.forget();
        }
    }
}

#[inline(always)]
fn free(block: Block, was_sampled: bool, has_stack: bool) -> [u64; 2] {
    [header(Tag::Free, u8::from(was_sampled) | u8::from(has_stack) << 1, block.size), block.address]
}

fn place(view: &View, frame: RawFrame) -> (Role, u32) {
    match frame {
        RawFrame::Lua(lua) => {
            let line = vms::get(lua.vm).and_then(|vm| vm.heap(view).proto(lua.proto).line(lua.pc));
            (if lua.compiled { Role::Compiled } else { Role::Plain }, line.unwrap_or(0))
        }
        RawFrame::C { .. } => (Role::CFunction, 0),
        _ => (Role::Plain, 0),
    }
}

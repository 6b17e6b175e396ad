//! Sends the part of a stack that differs from the last. Signal-safe, once it is made.

use super::label_state::LabelState;
use ljprof_core::event::{Marker, Role};
use ljprof_core::luajit::walk::cache::Node;
use ljprof_core::luajit::walk::{MAX_DEPTH, RawFrame};
use ljprof_core::stacks::LeafEnd;

use super::describe::{self, Description, Key};
use super::searches::{NameId, Searches};
use super::view::View;
use crate::pipeline::records::{RecordWriter, SLOT_BITS, SLOTS, Standing};
use crate::registry::epochs::Watch;

/// While new stacks come too fast, a deeper one than this is folded.
pub const SHALLOW_DEPTH: usize = 32;
const FOLDED: RawFrame = RawFrame::Marker(Marker::Folded);
/// How many slots a sender that can grow begins with.
const FIRST_SLOTS: usize = 64;

pub struct StackSender {
    pub records: RecordWriter,
    pub labels: LabelState,
    /// The reader's current stack, root first. It has room for the deepest.
    current: Vec<(RawFrame, NameId)>,
    /// The current stack, if it is a node.
    node: Option<Node>,
    /// The generation of `records` that those two hold for.
    generation: u64,
    pub(super) watch: Watch,
    /// What each slot holds, and the generation in which it was described.
    slots: Vec<(Key, u64)>,
    /// How many descriptions have taken the place of one that still held.
    evictions: usize,
    pub(super) searches: Searches,
}

impl StackSender {
    pub fn new(records: RecordWriter) -> Self {
        Self::with_slots(records, SLOTS)
    }

    /// One that takes little memory, for an owner that calls `grow_if_crowded`.
    pub fn small(records: RecordWriter) -> Self {
        Self::with_slots(records, FIRST_SLOTS)
    }

    /// Allocates.
    #[inline]
    pub fn grow_if_crowded(&mut self) {
        if self.evictions > self.slots.len() / 4 && self.slots.len() < SLOTS {
            (self.slots, self.evictions) = (vec![((0, 0), 0); 2 * self.slots.len()], 0);
        }
    }

    fn with_slots(records: RecordWriter, slots: usize) -> Self {
        Self {
            records,
            labels: LabelState::new(),
            current: Vec::with_capacity(MAX_DEPTH + 8),
            node: None,
            generation: 0,
            watch: Watch::default(),
            slots: vec![((0, 0), 0); slots],
            evictions: 0,
            searches: Searches::default(),
        }
    }

    /// Makes `frames`, which are leaf first, the current stack, folded if it has to be.
    pub fn send(&mut self, view: &View, frames: &[RawFrame]) {
        self.refresh();
        self.node = None;
        if let Some(length) = self.folded_length(frames) {
            self.records.keep(0);
            self.current.clear();
            self.records.allowance.spend(length);
            self.push(view, (FOLDED, 0), None);
            for index in (0..length).rev() {
                let frame = self.named(view, frames[index]);
                self.push(view, frame, frames.get(index + 1).copied());
            }
            return;
        }
        let pairs = self.current.iter().zip(frames.iter().rev());
        let kept = pairs
            .take_while(|&(&(sent, name), &new)| {
                sent.looks_like(&new) && name == self.searches.id(view, new, self.generation)
            })
            .count();
        if kept < self.current.len() || kept == 0 {
            self.records.keep(kept);
            self.current.truncate(kept);
        }
        self.records.allowance.spend(frames.len() - kept);
        for index in (0..frames.len() - kept).rev() {
            let frame = self.named(view, frames[index]);
            self.push(view, frame, frames.get(index + 1).copied());
            self.current.push(frame);
        }
    }

    /// The frame, and the name under which its function object is stored.
    pub(super) fn named(&mut self, view: &View, frame: RawFrame) -> (RawFrame, NameId) {
        frame.vm().inspect(|&vm| self.watch.include(vm));
        (frame, self.searches.id(view, frame, self.generation))
    }

    /// Whether new stacks come too fast, so that there is no use in walking a deep one to its root.
    #[inline]
    pub fn is_folding(&self) -> bool {
        self.records.allowance.standing() != Standing::InCredit
    }

    /// How many of `frames` to keep under `[folded]`, unless all are kept as they are.
    fn folded_length(&self, frames: &[RawFrame]) -> Option<usize> {
        let (frames, is_cut) =
            frames.strip_suffix(&[FOLDED]).map_or((frames, false), |it| (it, true));
        let end = match self.records.allowance.standing() {
            Standing::DeepInDebt => LeafEnd::SHORT,
            Standing::InDebt if frames.len() > SHALLOW_DEPTH => LeafEnd::LONG,
            _ if is_cut => LeafEnd::LONG,
            _ => return None,
        };
        let length = end.length(frames.iter().map(|frame| matches!(frame, RawFrame::Lua(_))));
        (is_cut || length < frames.len()).then_some(length)
    }

    /// Forgets what may be stale. Nodes hold for as long as the number that this gives stays the same.
    #[inline(always)]
    pub fn refresh(&mut self) -> u64 {
        if self.watch.is_stale() || self.generation != self.records.generation() {
            self.forget();
        }
        self.generation
    }

    /// Makes a node the current stack.
    #[inline(always)]
    pub fn use_node(&mut self, node: Node) {
        if self.node.replace(node) != Some(node) {
            self.records.use_node(node);
            self.current.clear();
        }
    }

    pub(super) fn forget_nodes(&mut self) {
        self.records.forget_nodes();
        self.node = Some(0);
        self.current.clear();
    }

    /// Makes `node`, the next in number, of `parent` and one more frame.
    pub(super) fn add_node(
        &mut self,
        view: &View,
        (parent, node): (Node, Node),
        frame: (RawFrame, NameId),
        caller: Option<RawFrame>,
    ) {
        self.use_node(parent);
        self.records.allowance.spend(1);
        self.push(view, frame, caller);
        self.records.bind();
        self.node = Some(node);
    }

    fn push(&mut self, view: &View, (frame, stored): (RawFrame, NameId), caller: Option<RawFrame>) {
        let key = describe::key(frame, stored, caller);
        let slot = ((key.0 ^ key.1.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            >> (64 - SLOT_BITS)) as usize
            & (self.slots.len() - 1);
        if self.slots[slot] != (key, self.generation) {
            self.evictions += usize::from(self.slots[slot].1 == self.generation);
            self.slots[slot] = (key, self.generation);
            let (records, searches) = (&mut self.records, &mut self.searches);
            Description { records, searches, slot, view }.write(frame, stored, caller);
        }
        let (role, line) = place(view, frame);
        self.records.push(slot, role, line);
    }

    #[cold]
    fn forget(&mut self) {
        self.records.start_generation();
        self.generation = self.records.generation();
        self.watch.restart();
        self.node = None;
        self.current.clear();
    }
}

pub(super) fn place(view: &View, frame: RawFrame) -> (Role, u32) {
    match frame {
        RawFrame::Lua(lua) => {
            let line =
                view.vm_at(lua.vm).and_then(|vm| vm.heap(view).proto(lua.proto).line(lua.pc));
            (if lua.compiled { Role::Compiled } else { Role::Plain }, line.unwrap_or(0))
        }
        RawFrame::C { .. } => (Role::CFunction, 0),
        _ => (Role::Plain, 0),
    }
}

//! Writes records. Signal-safe: it has nothing to allocate.

use std::ops::Range;

use ljprof_core::event::{Block, Marker, Marks, Role, Timer, VmId, VmState};
use ljprof_core::jit::Lines;
use ljprof_core::latency::WaitKind;
use ljprof_core::luajit::heap::GcState;

use super::allowance::Allowance;
use super::natives::Whereabouts;
use super::record::{NativeBlock, Sampled, SampledThread, SpanKind};
use super::wire::{SLOT_BITS, Tag, header};
use crate::sys::ring::Producer;

pub struct RecordWriter {
    ring: Producer,
    pub allowance: Allowance,
    generation: u64,
    /// Samples are scaled by it, so if its record is dropped it is sent again.
    unsent_interval: Option<u64>,
}

impl RecordWriter {
    pub(super) fn new(ring: Producer, allowance: Allowance) -> Self {
        Self { ring, allowance, generation: 1, unsent_interval: None }
    }

    /// The slots, the nodes and the current stack hold for as long as this stays the same. It
    /// changes when an event is dropped, along with the records that led up to it.
    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    #[cold]
    pub fn start_generation(&mut self) {
        self.generation += 1;
    }

    /// Whether to wait for room, sooner than drop an event.
    pub fn set_patient(&mut self, is_patient: bool) {
        self.ring.is_patient = is_patient;
    }

    #[inline(always)]
    fn header(&mut self, tag: Tag, flags: u8, value: u64) {
        self.ring.put(header(tag, flags, value));
    }

    #[inline(always)]
    fn commit(&mut self) -> bool {
        let is_sent = self.ring.commit();
        if !is_sent {
            self.start_generation();
        }
        is_sent
    }
}

/// The current stack.
impl RecordWriter {
    /// Keeps so many frames, from the root.
    #[inline]
    pub fn keep(&mut self, frames: usize) {
        self.header(Tag::Keep, 0, frames as u64);
    }

    #[inline]
    pub fn push(&mut self, slot: usize, role: Role, line: u32) {
        self.header(Tag::Push, role as u8, slot as u64 | u64::from(line) << SLOT_BITS);
    }

    /// Makes it the next node.
    pub fn bind(&mut self) {
        self.header(Tag::Bind, 0, 0);
    }

    #[inline(always)]
    pub fn use_node(&mut self, node: u32) {
        self.header(Tag::Use, 0, node.into());
    }

    /// Leaves only node 0, the empty stack, and makes that current.
    pub fn forget_nodes(&mut self) {
        self.header(Tag::Use, 1, 0);
    }
}

/// Each of these fills a slot.
impl RecordWriter {
    pub fn define_lua(&mut self, slot: usize, name: &[u8], chunk: &[u8], line: u32, marks: Marks) {
        let marks = u64::from(marks.ordinal) | u64::from(marks.digest) << 32;
        self.define(Tag::Lua, 0, (slot, line), &[marks], &[name, chunk]);
    }

    pub fn define_builtin(&mut self, slot: usize, name: &[u8], number: u8) {
        self.define(Tag::Builtin, 0, (slot, number.into()), &[], &[name]);
    }

    pub fn define_native(&mut self, slot: usize, place: Whereabouts, lua_name: &[u8]) {
        let Whereabouts { file, bias, address, start, interpreter } = place;
        let (flags, code) = (interpreter.is_some().into(), interpreter.unwrap_or_default());
        let words = [std::ptr::from_ref(file) as u64, bias, address, start, code.start, code.end];
        self.define(Tag::Native, flags, (slot, 0), &words, &[lua_name]);
    }

    /// `lines` are those on which its function is defined, and on which it starts.
    pub fn define_trace(
        &mut self,
        slot: usize,
        number: u32,
        known: Lines,
        lines: [u32; 2],
        chunk: &[u8],
    ) {
        self.define(Tag::Trace, known as u8, (slot, number), &lines.map(u64::from), &[chunk]);
    }

    pub fn define_marker(&mut self, slot: usize, marker: Marker) {
        self.define(Tag::Marker, marker as u8, (slot, 0), &[], &[]);
    }

    fn text(&mut self, text: &[u8]) {
        self.ring.put(text.len() as u64);
        for piece in text.chunks(8) {
            let mut word = [0; 8];
            word[..piece.len()].copy_from_slice(piece);
            self.ring.put(u64::from_le_bytes(word));
        }
    }

    fn define(&mut self, tag: Tag, flags: u8, value: (usize, u32), words: &[u64], texts: &[&[u8]]) {
        self.header(tag, flags, value.0 as u64 | u64::from(value.1) << SLOT_BITS);
        words.iter().for_each(|&word| self.ring.put(word));
        texts.iter().for_each(|text| self.text(text));
        // The definitions of one deep stack can be larger than the ring.
        self.ring.publish();
    }
}

/// Events, which have the current stack if they have any.
impl RecordWriter {
    pub fn backtrace(&mut self) {
        self.header(Tag::Backtrace, 0, 0);
    }

    /// False if it was dropped.
    pub fn thread(&mut self, SampledThread { id, timer, name }: SampledThread) -> bool {
        let (flags, name) = ((timer == Timer::Perf).into(), u128::from_le_bytes(name));
        self.event([header(Tag::Thread, flags, id.into()), name as u64, (name >> 64) as u64])
    }

    pub fn labels(&mut self, packed: &[u8]) {
        self.header(Tag::Labels, 0, 0);
        self.text(packed);
    }

    pub fn span(&mut self, vm: Option<VmId>, span: Range<u64>, kind: SpanKind) {
        let (tag, flags, began, weight) = match kind {
            SpanKind::Wait { kind, began, weight, is_open } => (
                Tag::Wait,
                u8::from(kind == WaitKind::Blocked) | u8::from(is_open) << 1,
                began,
                weight,
            ),
            SpanKind::Run { .. } => (Tag::Run, 0, 0, 0),
            SpanKind::Pause { weight, .. } => (Tag::Pause, 0, 0, weight),
        };
        self.event([
            header(tag, flags, vm.map_or(0, |vm| vm.0.into())),
            span.start,
            span.end,
            began,
            weight.into(),
        ]);
    }

    pub fn cpu(
        &mut self,
        (vm, state): (Option<VmId>, VmState),
        time: u64,
        nanos: u64,
        intervals: u16,
        step: u64,
    ) {
        let vm = vm.map_or(0, |vm| u64::from(vm.0));
        self.event([
            header(Tag::Sample, state as u8, vm | u64::from(intervals) << 32),
            time,
            nanos,
            step,
        ]);
    }

    #[inline(always)]
    pub fn alloc(&mut self, block: Block, is_sampled: bool) {
        self.pair([header(Tag::Alloc, is_sampled.into(), block.size), block.address]);
    }

    #[inline(never)]
    pub fn realloc(&mut self, old: Block, new: Block, sampled: Sampled) {
        let flags = u8::from(sampled.new) | u8::from(sampled.old) << 1;
        self.event([header(Tag::Realloc, flags, new.size), new.address, old.address, old.size]);
    }

    #[inline(always)]
    pub fn free(&mut self, block: Block, was_sampled: bool, has_stack: bool) {
        self.pair(free(block, was_sampled, has_stack));
    }

    /// The collector's free of a block that was not sampled, if that takes nothing but stores.
    #[inline(always)]
    pub fn try_sweep(&mut self, block: Block) -> bool {
        self.ring.try_event(free(block, false, false))
    }

    /// False if it was dropped.
    pub fn native(
        &mut self,
        NativeBlock { heap, id, size, interval, time, .. }: NativeBlock,
    ) -> bool {
        self.event([header(Tag::NativeBlock, heap as u8, size), id, interval, time])
    }

    pub fn out_of_memory(&mut self, size: u64) {
        self.event([header(Tag::OutOfMemory, 0, 0), size]);
        self.ring.wake_consumer();
    }

    pub fn gc(&mut self, time: u64, state: GcState) {
        if let Some(interval) = self.unsent_interval {
            self.interval(interval);
        }
        let flags = state.white | u8::from(state.sweeping) << 2 | u8::from(state.paused) << 3;
        self.event([header(Tag::Gc, flags, state.bytes), time, state.estimate]);
    }

    pub fn interval(&mut self, bytes: u64) {
        let is_sent = self.event([header(Tag::Interval, 0, 0), bytes]);
        self.unsent_interval = (!is_sent).then_some(bytes);
    }

    #[inline(always)]
    fn event<const N: usize>(&mut self, words: [u64; N]) -> bool {
        words.into_iter().for_each(|word| self.ring.put(word));
        self.commit()
    }

    #[inline(always)]
    fn pair(&mut self, words: [u64; 2]) {
        if !self.ring.try_event(words) {
            self.slow_pair(words[0], words[1]);
        }
    }

    #[inline(never)]
    fn slow_pair(&mut self, header: u64, word: u64) {
        self.event([header, word]);
    }
}

#[inline(always)]
fn free(block: Block, was_sampled: bool, has_stack: bool) -> [u64; 2] {
    [header(Tag::Free, u8::from(was_sampled) | u8::from(has_stack) << 1, block.size), block.address]
}

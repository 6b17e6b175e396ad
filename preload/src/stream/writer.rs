//! Writes records. Signal-safe.

use ljprof_core::event::{Block, Role, VmId, VmState};
use ljprof_core::vm::heap::Collector;
use ljprof_core::vm::walk::{MAX_DEPTH, RawFrame};

use super::describe::{self, Description, Key, Searches};
use super::ring::Producer;
use super::{SLOT_BITS, SLOTS, Sampled, Tag};
use crate::view::View;
use crate::vms;

pub struct Writer {
    pub ring: Producer,
    /// The reader's current stack, root first. It never grows past its first capacity.
    current: Vec<RawFrame>,
    /// What each slot holds, and the generation in which it was described.
    slots: Vec<(Key, u64)>,
    searches: Searches,
    generation: u64,
    code_epoch: u64,
    /// Samples are scaled by it, so if its record is dropped it is sent again.
    unsent_interval: Option<u64>,
}

impl Producer {
    #[inline(always)]
    pub(super) fn header(&mut self, tag: Tag, flags: u8, value: u64) {
        self.put(tag as u64 | u64::from(flags) << 8 | value << 16);
    }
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
            unsent_interval: None,
        }
    }

    /// Makes `frames`, which are leaf first, the current stack.
    pub fn stack(&mut self, view: &View, frames: &[RawFrame]) {
        let code_epoch = vms::code_epoch();
        if std::mem::replace(&mut self.code_epoch, code_epoch) != code_epoch {
            self.forget();
        }
        let pairs = self.current.iter().zip(frames.iter().rev());
        let kept = pairs.take_while(|(sent, new)| sent.looks_like(new)).count();
        if kept < self.current.len() || kept == 0 {
            self.ring.header(Tag::Keep, 0, kept as u64);
            self.current.truncate(kept);
        }
        for index in (0..frames.len() - kept).rev() {
            self.push(view, frames[index], frames.get(index + 1).copied());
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
        let (role, line) = match frame {
            RawFrame::Lua(lua) => {
                let line =
                    vms::get(lua.vm).and_then(|vm| vm.heap(view).proto(lua.proto).line(lua.pc));
                (if lua.compiled { Role::Compiled } else { Role::Plain }, line.unwrap_or(0))
            }
            RawFrame::C { .. } => (Role::CFunction, 0),
            _ => (Role::Plain, 0),
        };
        self.ring.header(Tag::Push, role as u8, slot as u64 | u64::from(line) << SLOT_BITS);
        self.current.push(frame);
    }

    fn forget(&mut self) {
        self.generation += 1;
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

    #[inline]
    pub fn alloc(&mut self, block: Block, is_sampled: bool) {
        self.ring.header(Tag::Alloc, is_sampled.into(), block.size);
        self.ring.put(block.address);
        self.commit();
    }

    pub fn realloc(&mut self, old: Block, new: Block, sampled: Sampled) {
        self.ring.header(
            Tag::Realloc,
            u8::from(sampled.new) | u8::from(sampled.old) << 1,
            new.size,
        );
        [new.address, old.address, old.size].into_iter().for_each(|word| self.ring.put(word));
        self.commit();
    }

    #[inline]
    pub fn free(&mut self, block: Block, was_sampled: bool, has_stack: bool) {
        self.ring.header(Tag::Free, u8::from(was_sampled) | u8::from(has_stack) << 1, block.size);
        self.ring.put(block.address);
        self.commit();
    }

    pub fn out_of_memory(&mut self, size: u64) {
        self.ring.header(Tag::OutOfMemory, 0, 0);
        self.ring.put(size);
        self.commit();
    }

    pub fn collector(&mut self, time: u64, collector: Collector) {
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

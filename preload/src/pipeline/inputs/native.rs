//! The allocators outside Lua, whose calls come from all threads and are put in one order here.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;

use ljprof_core::event::Event;
use ljprof_core::stacks::{Renumbering, Stacks};

use crate::pipeline::native_feed::NativeFeed;
use crate::pipeline::plan;
use crate::pipeline::recording::{NativeCall, Recording};
use crate::pipeline::records::{Names, Record, RecordReader};
use crate::pipeline::source::NativeControl;

pub struct Native {
    feed: &'static NativeFeed,
    control: Box<dyn NativeControl>,
    /// While the allocators are patched, what that has come to.
    outcome: Option<Vec<Event>>,
    readers: Vec<RecordReader>,
    /// By id.
    pending: BTreeMap<u64, NativeCall>,
}

fn wanting(recordings: &mut [Recording]) -> impl Iterator<Item = &mut Recording> {
    recordings.iter_mut().filter(|it| it.terms().options.native)
}

impl Native {
    pub fn new(feed: &'static NativeFeed, control: Box<dyn NativeControl>) -> Self {
        // A forked child has its parent's patches.
        if feed.interval.load(SeqCst) == 0 {
            control.unwatch();
        }
        Self { feed, control, outcome: None, readers: Vec::new(), pending: BTreeMap::new() }
    }

    pub fn introduce(&mut self, recording: &mut Recording) {
        if recording.terms().options.native {
            let outcome = self.outcome.get_or_insert_with(|| self.control.watch());
            outcome.iter().for_each(|event| recording.output.note(event));
        }
    }

    pub fn serve(&mut self, recordings: &[Recording]) {
        let interval = plan::native_interval(recordings.iter().map(Recording::terms));
        self.feed.interval.store(interval, SeqCst);
        if self.outcome.take_if(|_| interval == 0).is_some() {
            self.control.unwatch();
            self.pending.clear();
        }
    }

    /// With no VM open a file is complete, so the calls then wait for the next VM.
    pub fn drain(
        &mut self,
        has_vms: bool,
        stacks: &mut Stacks,
        names: &mut Names,
        recordings: &mut [Recording],
    ) {
        // A block is in its ring before it can be freed, so each free up to here finds its block.
        let last = self.feed.last_id();
        let frees: Vec<_> = self.feed.frees().collect();
        self.readers.extend(self.feed.new_rings());
        let mut dropped = self.feed.dropped.swap(0, SeqCst);
        for reader in &mut self.readers {
            reader.drain(stacks, names, |records, _| {
                for record in records {
                    if let &Record::Native(block) = record {
                        self.pending.insert(block.id, NativeCall::Made(block));
                    }
                }
            });
            dropped += reader.take_dropped();
        }
        for free in frees {
            if has_vms || self.pending.remove(&free.block).is_none() {
                self.pending.insert(free.id, NativeCall::Freed(free));
            }
        }
        wanting(recordings).for_each(|it| it.output.count_dropped(0, dropped));
        if has_vms || self.outcome.is_none() {
            let later = self.pending.split_off(&(last + 1));
            for call in std::mem::replace(&mut self.pending, later).into_values() {
                wanting(recordings)
                    .for_each(|it| it.subscriber.native(&mut it.output, call, stacks));
            }
        }
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.readers.iter_mut().for_each(|reader| reader.renumber(renumbering));
        for call in self.pending.values_mut() {
            if let NativeCall::Made(block) = call {
                block.stack = renumbering.stack(block.stack);
            }
        }
    }
}

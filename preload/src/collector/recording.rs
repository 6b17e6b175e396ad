//! One recording: takes its share of the events, which may be gathered for a denser one.

use std::collections::BTreeSet;
use std::io;

use ljprof_core::event::{Block, Event, Interval, StackId, Text, VmId, VmState};
use ljprof_core::format::CHUNK_BYTES;
use ljprof_core::stacks::{Renumbering, Stacks};
use rustc_hash::FxHashMap;

use super::aborts::Aborted;
use super::blocks::BlocksByVm;
use super::chapter::Chapter;
use super::cycles::Milestone;
use super::{Owner, Plan};
use crate::output::{Command, Writer};
use crate::stream::{Record, Sample};
use crate::sys::clock;

/// With the collector's tick on top, a killed host loses under a second.
const FLUSH_NANOS: u64 = 800_000_000;
const EVENTS_BETWEEN_SIZE_CHECKS: u64 = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: u64,
    pub memory_events: u64,
}

pub struct Recording {
    pub number: u64,
    pub plan: Plan,
    pub started: u64,
    pub recorded: Counts,
    pub dropped: Counts,
    chapter: Chapter,
    writer: Writer,
    blocks: BlocksByVm,
    /// The open VMs that it has seen from their start.
    whole_vms: BTreeSet<VmId>,
    /// For each thread, the CPU time of the samples that were passed over.
    unsampled: FxHashMap<u32, u64>,
    /// What a C caller's backtracer gave for the next sample, by the file's number.
    backtrace: Option<StackId>,
    random: fastrand::Rng,
    unreported: Counts,
    chunk_bytes: usize,
    /// When the oldest event that the writer lacks came.
    unflushed_since: Option<u64>,
    is_congested: bool,
    has_file: bool,
}

impl Recording {
    pub fn start(number: u64, mut plan: Plan) -> io::Result<Self> {
        let writer =
            Writer::spawn(number, plan.destination.take().ok_or(io::ErrorKind::InvalidInput)?)?;
        let chapter = Chapter::new(&plan);
        let mut recording = Self {
            number,
            started: chapter.started,
            recorded: Counts::default(),
            dropped: Counts::default(),
            chapter,
            writer,
            blocks: BlocksByVm::default(),
            whole_vms: BTreeSet::new(),
            unsampled: FxHashMap::default(),
            backtrace: None,
            random: fastrand::Rng::with_seed(clock::now()),
            unreported: Counts::default(),
            // A small allowance of disk is spent in small steps.
            chunk_bytes: (plan.options.max_disk / 16).min(CHUNK_BYTES as u64) as usize,
            unflushed_since: None,
            is_congested: false,
            has_file: false,
            plan,
        };
        if !recording.plan.waits_for_lua {
            recording.open();
        }
        Ok(recording)
    }

    fn open(&mut self) {
        self.has_file = true;
        self.writer.send(Command::Open);
        self.flush();
    }

    pub fn has_file(&self) -> bool {
        self.has_file
    }

    pub fn file_started(&self) -> u64 {
        self.chapter.started
    }

    /// Adds an event that names no stack, and is never dropped.
    pub fn note(&mut self, event: &Event) {
        self.chapter.push(event);
        self.touch();
    }

    fn touch(&mut self) {
        self.unflushed_since.get_or_insert_with(clock::now);
    }

    /// `late` when the VM is older than the file.
    pub fn introduce_vm(&mut self, vm: VmId, version: Text, late: bool) {
        self.note(&Event::VmStarted { vm, version, late });
        if !late {
            self.whole_vms.insert(vm);
        } else if self.whole_vms.contains(&vm) && self.dropped.memory_events == 0 {
            self.note(&Event::Continued { vm });
        }
    }

    pub fn close_vm(&mut self, vm: VmId) {
        self.whole_vms.remove(&vm);
        self.blocks.forget(vm);
        self.note(&Event::VmClosed { vm });
    }

    pub fn forget_thread(&mut self, thread: u32) {
        self.unsampled.remove(&thread);
    }

    pub fn count_dropped(&mut self, samples: u64, memory_events: u64) {
        if self.chapter.is_spent(&self.plan) {
            return;
        }
        for counts in [&mut self.dropped, &mut self.unreported] {
            counts.samples += samples * u64::from(self.plan.options.cpu);
            counts.memory_events += memory_events * u64::from(self.plan.options.memory);
        }
    }

    /// `timer_period` is that of the thread's timer, which serves the densest recording.
    pub fn sample(&mut self, thread: u32, timer_period: u64, sample: Sample, stacks: &Stacks) {
        if self.plan.owner == Owner::Sysprof {
            return self.take_intervals(thread, sample, stacks);
        }
        let Sample { vm, state, stack, time, mut nanos, .. } = sample;
        let Some(period) = self.plan.period().filter(|_| self.plan.covers(vm)) else { return };
        if period > timer_period {
            let unsampled = self.unsampled.entry(thread).or_default();
            *unsampled += nanos;
            if *unsampled < period {
                return;
            }
            nanos = *unsampled - *unsampled % period;
            *unsampled %= period;
        }
        if self.is_congested {
            return self.count_dropped(1, 0);
        }
        self.chapter.set_clock(time);
        let stack = self.chapter.stack(stack, stacks);
        self.note(&Event::Sample { thread, vm, state, stack, nanos });
        self.recorded.samples += 1;
        if vm.is_some() && !self.has_file {
            self.open();
        }
        self.limit_chunk();
    }

    pub fn backtrace(&mut self, stack: StackId, stacks: &Stacks) {
        if self.plan.owner == Owner::Sysprof {
            self.backtrace = Some(self.chapter.stack(stack, stacks));
        }
    }

    /// Sysprof's records have no weight, so a tick gives one for each interval that it has ended.
    fn take_intervals(&mut self, thread: u32, sample: Sample, stacks: &Stacks) {
        let Sample { vm, stack, nanos, intervals, .. } = sample;
        if intervals == 0 {
            return;
        }
        self.chapter.format.set_host_stack(self.backtrace.take());
        if self.is_congested {
            return self.count_dropped(intervals.into(), 0);
        }
        let state = if vm == self.plan.vm { sample.state } else { VmState::Host };
        let (stack, nanos) = (self.chapter.stack(stack, stacks), nanos / u64::from(intervals));
        (0..intervals).for_each(|_| self.note(&Event::Sample { thread, vm, state, stack, nanos }));
        self.recorded.samples += u64::from(intervals);
        self.limit_chunk();
    }

    pub fn heap(&mut self, vm: VmId, time: u64, bytes: u64, milestones: &[Milestone]) {
        if self.plan.memory().is_none() || !self.plan.covers(Some(vm)) {
            return;
        }
        milestones.iter().for_each(|&milestone| self.blocks.of(vm).pass(milestone));
        if self.is_congested {
            return;
        }
        self.chapter.set_clock(time);
        for milestone in milestones {
            self.chapter.push(&match milestone {
                Milestone::Marked => Event::Marked { vm },
                Milestone::Swept => Event::Swept { vm },
            });
        }
        self.note(&Event::Heap { vm, bytes });
    }

    pub fn abort_trace(&mut self, vm: VmId, aborted: &Aborted, count: u32, stacks: &mut Stacks) {
        if self.plan.options.cpu && self.plan.covers(Some(vm)) && !self.is_congested {
            let [start, stack] =
                aborted.stacks(stacks).map(|stack| self.chapter.stack(stack, stacks));
            self.note(&Event::TraceAborted {
                vm,
                start,
                stack,
                reason: aborted.abort.reason.as_bytes().into(),
                count,
            });
        }
    }

    /// The VM's hook has run, and so has Lua.
    pub fn saw_lua(&mut self) {
        self.touch();
        if !self.has_file {
            self.open();
        }
    }

    /// `gathered` is the interval that the VM samples at.
    pub fn memory(&mut self, vm: VmId, gathered: u64, records: &[Record], stacks: &Stacks) {
        match self.plan.memory().filter(|_| self.plan.covers(Some(vm))) {
            None => {}
            Some(Interval::All) => self.take_all(vm, records, stacks),
            Some(own) => records
                .iter()
                .for_each(|&record| self.take_some(vm, (own, gathered), record, stacks)),
        }
    }

    fn take_all(&mut self, vm: VmId, records: &[Record], stacks: &Stacks) {
        // Only rotation needs the live blocks, and memprof has none.
        if self.plan.owner != Owner::Memprof {
            self.blocks.of(vm).follow(records);
        }
        let (mut calls, is_dropped) = (0, self.is_congested);
        for &record in records {
            match record {
                Record::Alloc { stack, .. }
                | Record::Realloc { stack, .. }
                | Record::Free { stack, .. } => {
                    calls += 1;
                    if !is_dropped {
                        self.chapter.stack(stack, stacks);
                    }
                }
                Record::OutOfMemory { stack, size } => self.refusal(vm, stack, size, stacks),
                _ => {}
            }
        }
        if is_dropped {
            return self.count_dropped(0, calls);
        }
        self.chapter.push_calls(vm, records);
        self.recorded.memory_events += calls;
        self.limit_chunk();
    }

    fn take_some(&mut self, vm: VmId, intervals: (Interval, u64), record: Record, stacks: &Stacks) {
        match record {
            Record::Alloc { stack, block, is_sampled: true } => {
                self.take_sampled(vm, intervals, stack, block, stacks);
            }
            Record::Realloc { stack, old, new, sampled } => {
                self.free_sampled(vm, old, stacks);
                if sampled.new {
                    self.take_sampled(vm, intervals, stack, new, stacks);
                }
            }
            Record::Free { block, was_sampled: true, .. } => self.free_sampled(vm, block, stacks),
            Record::OutOfMemory { stack, size } => self.refusal(vm, stack, size, stacks),
            _ => {}
        }
    }

    #[cold]
    fn refusal(&mut self, vm: VmId, stack: StackId, size: u64, stacks: &Stacks) {
        let stack = self.chapter.stack(stack, stacks);
        self.note(&Event::OutOfMemory { vm, stack, size });
        // The host may not live long now.
        self.unflushed_since = Some(0);
    }

    fn take_sampled(
        &mut self,
        vm: VmId,
        (own, gathered): (Interval, u64),
        stack: StackId,
        block: Block,
        stacks: &Stacks,
    ) {
        // Thinned so, each block has the chance that it would have had at our own interval.
        let gathered = Interval::Mean(gathered.max(1));
        if own == gathered
            || self.random.f64() * gathered.chance(block.size) < own.chance(block.size)
        {
            self.blocks.of(vm).insert(block, stack);
            self.push_memory(stack, stacks, |stack| Event::Alloc { vm, stack, block });
        }
    }

    fn free_sampled(&mut self, vm: VmId, block: Block, stacks: &Stacks) {
        if self.blocks.of(vm).remove(block) {
            self.push_memory(StackId::EMPTY, stacks, |stack| Event::Free { vm, stack, block });
        }
    }

    fn push_memory(
        &mut self,
        stack: StackId,
        stacks: &Stacks,
        event: impl FnOnce(StackId) -> Event,
    ) {
        if self.is_congested {
            return self.count_dropped(0, 1);
        }
        let stack = self.chapter.stack(stack, stacks);
        self.chapter.push(&event(stack));
        self.recorded.memory_events += 1;
        if self.recorded.memory_events.is_multiple_of(EVENTS_BETWEEN_SIZE_CHECKS) {
            self.limit_chunk();
        }
    }

    fn limit_chunk(&mut self) {
        if self.chapter.format.pending() >= self.chunk_bytes {
            self.flush();
        }
    }

    pub fn tick(&mut self, now: u64) {
        self.is_congested = self.writer.is_congested() || self.chapter.is_spent(&self.plan);
        if !self.is_congested
            && self.unflushed_since.is_some_and(|since| now >= since + FLUSH_NANOS)
        {
            self.push_totals();
            self.flush();
        }
    }

    fn push_totals(&mut self) {
        let Counts { samples, memory_events } = std::mem::take(&mut self.unreported);
        if samples + memory_events > 0 {
            self.chapter.push(&Event::Dropped { samples, memory_events });
        }
        self.chapter.push_usage();
    }

    fn flush(&mut self) {
        if self.has_file {
            self.writer.write(|chunk| self.chapter.seal(chunk));
            self.unflushed_since = None;
        }
        // With no file yet, what has gathered is kept, up to one chunk.
        self.is_congested = self.writer.is_congested()
            || self.chapter.is_spent(&self.plan)
            || self.chapter.format.pending() >= self.chunk_bytes;
    }

    /// Makes the file whole as far as it goes. With `sync`, the writer reports when it is on disk.
    pub fn checkpoint(&mut self, sync: bool) {
        self.push_totals();
        self.chapter.push(&Event::Complete);
        self.flush();
        if sync {
            self.writer.send(Command::Sync);
        }
    }

    /// Hands over what has gathered. The writer reports when it is on disk.
    pub fn sync(&mut self) {
        self.flush();
        self.writer.send(Command::Sync);
    }

    fn end_file(&mut self) {
        self.push_totals();
        self.chapter.push(&Event::Complete);
        self.writer.write(|chunk| self.chapter.format.finish(chunk));
    }

    pub fn next_file(&mut self) {
        self.end_file();
        self.writer.send(Command::Close);
        self.chapter = Chapter::new(&self.plan);
        self.writer.send(Command::Open);
    }

    /// Gives a new file the blocks that are still live.
    pub fn carry_over(&mut self, stacks: &Stacks) {
        let mut all_blocks = std::mem::take(&mut self.blocks);
        for (vm, blocks) in all_blocks.each() {
            for (block, stack, retained) in blocks.iter() {
                self.push_memory(stack, stacks, |stack| Event::Carried {
                    vm,
                    stack,
                    block,
                    retained,
                });
            }
        }
        self.blocks = all_blocks;
        self.flush();
    }

    /// The writer reports once more, when it has closed the file.
    pub fn stop(mut self) {
        if self.has_file {
            self.end_file();
        }
        self.writer.send(Command::End);
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.blocks.each().for_each(|(_, blocks)| blocks.renumber(renumbering));
        self.backtrace = None;
        self.chapter.renumber();
    }
}

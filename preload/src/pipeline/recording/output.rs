//! Takes a recording's events to its writer in chunks. While the writer is behind, events are
//! dropped and counted.

use std::time::Duration;

use ljprof_core::event::{Event, StackId, VmId};
use ljprof_core::format::CHUNK_BYTES;
use ljprof_core::settings::Options;
use ljprof_core::stacks::Stacks;

use super::file::FileEncoder;
use super::governor::Governor;
use super::terms::Terms;
use crate::pipeline::records::Record;
use crate::pipeline::sinks::{Command, MakeFormat, WriteQueue, WriterHandle};
use crate::sys::clock;

/// With the pipeline's tick on top, a killed host loses under a second.
const FLUSH_NANOS: u64 = 800_000_000;
const EVENTS_BETWEEN_SIZE_CHECKS: u64 = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: u64,
    pub memory_events: u64,
    pub waits: u64,
}

pub struct Output {
    pub terms: Terms,
    pub started: u64,
    pub recorded: Counts,
    pub dropped: Counts,
    pub file: FileEncoder,
    pub governor: Option<Governor>,
    format: MakeFormat,
    writer: WriteQueue,
    unreported: Counts,
    chunk_bytes: usize,
    /// When the oldest event that the writer lacks came.
    unflushed_since: Option<u64>,
    is_congested: bool,
    has_file: bool,
}

/// For subscribers.
impl Output {
    /// Adds an event that is never dropped.
    pub fn note(&mut self, event: &Event) {
        self.file.push(event);
        self.touch();
    }

    /// Has the writer's thread do some work that needs a descriptor, out of the host's sight.
    pub fn delegate(&self, work: impl FnOnce() + Send + 'static) {
        self.writer.send(Command::Run(Box::new(work)));
    }

    pub fn is_congested(&self) -> bool {
        self.is_congested
    }

    /// Adds `count` samples, which `event` makes from the file's number for `stack`.
    pub fn samples(
        &mut self,
        count: u16,
        stack: StackId,
        stacks: &Stacks,
        event: impl FnOnce(StackId) -> Event,
    ) {
        if self.is_congested {
            return self.count_dropped(count.into(), 0);
        }
        let event = event(self.file.stack(stack, stacks));
        (0..count).for_each(|_| self.note(&event));
        self.recorded.samples += u64::from(count);
        self.limit_chunk();
    }

    /// As `samples`, for one event of memory.
    pub fn memory(
        &mut self,
        stack: StackId,
        stacks: &Stacks,
        event: impl FnOnce(StackId) -> Event,
    ) {
        if self.is_congested {
            return self.count_dropped(0, 1);
        }
        let stack = self.file.stack(stack, stacks);
        self.file.push(&event(stack));
        self.recorded.memory_events += 1;
        if self.recorded.memory_events.is_multiple_of(EVENTS_BETWEEN_SIZE_CHECKS) {
            self.limit_chunk();
        }
    }

    /// As `samples`, for a span that ends at `end`.
    pub fn span(
        &mut self,
        end: u64,
        stack: StackId,
        stacks: &Stacks,
        event: impl FnOnce(StackId) -> Event,
    ) {
        if self.is_congested {
            return self.count_dropped_waits(1);
        }
        self.file.set_clock(end);
        let event = event(self.file.stack(stack, stacks));
        self.note(&event);
        self.recorded.waits += u64::from(matches!(event, Event::Wait { .. }));
        self.limit_chunk();
    }

    /// Adds every call of the allocator among `records`.
    pub fn all_calls(&mut self, vm: VmId, records: &[Record], stacks: &Stacks) {
        let (mut calls, is_dropped) = (0, self.is_congested);
        for &record in records {
            match record {
                Record::Alloc { stack, .. }
                | Record::Realloc { stack, .. }
                | Record::Free { stack, .. } => {
                    calls += 1;
                    if !is_dropped {
                        self.file.stack(stack, stacks);
                    }
                }
                Record::OutOfMemory { stack, size } => self.out_of_memory(vm, stack, size, stacks),
                _ => {}
            }
        }
        if is_dropped {
            return self.count_dropped(0, calls);
        }
        self.file.push_calls(vm, records);
        self.recorded.memory_events += calls;
        self.limit_chunk();
    }

    #[cold]
    pub fn out_of_memory(&mut self, vm: VmId, stack: StackId, size: u64, stacks: &Stacks) {
        let stack = self.file.stack(stack, stacks);
        self.note(&Event::OutOfMemory { vm, stack, size });
        // The host may not live long now.
        self.unflushed_since = Some(0);
    }

    /// Opens the file, if that has waited for Lua to run.
    pub fn saw_lua(&mut self) {
        self.touch();
        if !self.has_file {
            self.open();
        }
    }
}

/// For the pipeline.
impl Output {
    pub fn new(terms: Terms, format: MakeFormat, writer: WriteQueue) -> Self {
        let file = FileEncoder::new(&format, &terms);
        let mut output = Self {
            governor: Governor::new(&terms.options),
            started: file.started,
            recorded: Counts::default(),
            dropped: Counts::default(),
            file,
            format,
            writer,
            unreported: Counts::default(),
            // A small allowance of disk is spent in small steps.
            chunk_bytes: (terms.options.disk_limit().0 / 16).min(CHUNK_BYTES as u64) as usize,
            unflushed_since: None,
            is_congested: false,
            has_file: false,
            terms,
        };
        output.push_spending();
        output
    }

    /// Whether its budget now allows other rates.
    pub fn steer(&mut self) -> bool {
        let Some(governor) = &mut self.governor else { return false };
        let has_changed = governor.steer();
        self.terms.rates = governor.rates;
        // It waits for the next flush, so a file that is whole as far as it goes stays so.
        if has_changed {
            self.push_spending();
        }
        has_changed
    }

    pub fn open(&mut self) {
        self.has_file = true;
        self.writer.send(Command::Open);
        self.flush();
    }

    pub fn writer(&self) -> WriterHandle {
        self.writer.handle()
    }

    pub fn has_file(&self) -> bool {
        self.has_file
    }

    pub fn count_dropped(&mut self, samples: u64, memory_events: u64) {
        if self.is_spent() {
            return;
        }
        for counts in [&mut self.dropped, &mut self.unreported] {
            counts.samples += samples * u64::from(self.terms.options.cpu);
            counts.memory_events += memory_events * u64::from(self.terms.options.has_heap());
        }
    }

    pub fn count_dropped_waits(&mut self, waits: u64) {
        if self.terms.options.waits && !self.is_spent() {
            self.dropped.samples += waits;
            self.unreported.waits += waits;
        }
    }

    pub fn tick(&mut self, now: u64) {
        self.is_congested = self.writer.is_congested() || self.is_spent();
        if !self.is_congested
            && self.unflushed_since.is_some_and(|since| now >= since + FLUSH_NANOS)
        {
            self.push_totals();
            self.flush();
        }
    }

    /// How soon it has to flush, rotate or stop, if no event comes.
    pub fn next_duty(&self) -> Option<Duration> {
        let (now, Options { duration, rotate, .. }) = (clock::now(), &self.terms.options);
        let left = |since: u64, span: Duration| {
            span.saturating_sub(Duration::from_nanos(now.saturating_sub(since)))
        };
        let of_file = [
            self.unflushed_since.map(|since| left(since, Duration::from_nanos(FLUSH_NANOS))),
            rotate.map(|span| left(self.file.started, span)),
            self.is_congested.then_some(Duration::ZERO),
        ];
        let of_file = of_file.into_iter().flatten().filter(|_| self.has_file);
        of_file.chain(duration.map(|span| left(self.started, span))).min()
    }

    pub fn flush(&mut self) {
        if self.has_file {
            self.writer.write(|chunk| self.file.seal(chunk));
            self.unflushed_since = None;
        }
        // With no file yet, what has gathered is kept, up to one chunk.
        self.is_congested = self.writer.is_congested()
            || self.is_spent()
            || self.file.format.pending() >= self.chunk_bytes;
    }

    /// Makes the file whole as far as it goes.
    pub fn checkpoint(&mut self) {
        self.push_totals();
        self.file.push(&Event::Complete);
        self.flush();
    }

    /// Hands over what has gathered. The writer reports when it is on disk.
    pub fn sync(&mut self) {
        self.flush();
        self.writer.send(Command::Sync);
    }

    pub fn next_file(&mut self) {
        self.end_file();
        self.writer.send(Command::Close);
        self.file = FileEncoder::new(&self.format, &self.terms);
        self.push_spending();
        self.writer.send(Command::Open);
    }

    /// The writer reports once more, when it has closed the file.
    pub fn stop(mut self) {
        if self.has_file {
            self.end_file();
        }
        self.writer.send(Command::End);
    }

    /// Has what has gathered flushed soon.
    pub fn touch(&mut self) {
        self.unflushed_since.get_or_insert_with(clock::now);
    }

    /// Whether the writer is sure to find the disk's allowance used, and the recording is over.
    /// That news comes late, and what was added meanwhile could leave no room for the file's end.
    fn is_spent(&self) -> bool {
        let (limit, rotate) = (self.terms.options.disk_limit().0, self.terms.options.rotate);
        self.terms.is_unattended && rotate.is_none() && self.file.sealed > limit - limit / 8
    }

    fn limit_chunk(&mut self) {
        if self.file.format.pending() >= self.chunk_bytes {
            self.flush();
        }
    }

    fn push_totals(&mut self) {
        let Counts { samples, memory_events, waits } = std::mem::take(&mut self.unreported);
        // The file counts a wait that is lost as a sample.
        let samples = samples + waits;
        if samples + memory_events > 0 {
            self.file.push(&Event::Dropped { samples, memory_events });
        }
        self.push_spending();
        self.file.push_usage();
    }

    fn push_spending(&mut self) {
        if let Some(governor) = &mut self.governor {
            let (rates, cost) = (governor.rates, governor.take_unreported());
            self.file.push(&Event::Spending { rates, cost });
        }
    }

    fn end_file(&mut self) {
        self.push_totals();
        self.file.push(&Event::Complete);
        self.writer.write(|chunk| self.file.format.finish(chunk));
    }
}

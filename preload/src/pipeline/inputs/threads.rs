//! The threads that recordings draw on.

use std::cell::Cell;
use std::collections::BTreeMap;

use ljprof_core::event::{Event, Text};
use ljprof_core::stacks::Stacks;

use crate::pipeline::recording::Recording;
use crate::pipeline::records::{Natives, Record, RecordReader, SampledThread};
use crate::pipeline::source::{ThreadSource, Unsampled};
use crate::sys::{clock, log};

/// Among more than these, our own thread may get little of a CPU, and does the least that it can.
const CROWD: usize = 16;
/// While it records, our thread reads the rings more often than this, unless it is starved.
const LATE_NANOS: u64 = 110_000_000;

const SILENCE_CHECK_NANOS: u64 = 250_000_000;

#[derive(Default)]
pub struct Threads {
    /// By key.
    inputs: BTreeMap<u64, ThreadInput>,
    period: Option<u64>,
    perf_permit: Option<Box<dyn Send>>,
    /// A file names one thread at once, so that even with no sample it tells of the timer.
    owes_example: bool,
    next_silence_check: u64,
    has_warned_of_silence: Cell<bool>,
}

struct ThreadInput {
    source: ThreadSource,
    /// As of the records being read.
    thread: Option<SampledThread>,
    /// Whether every open file knows of it.
    is_introduced: bool,
}

/// Where samples go.
pub struct Reading<'a> {
    pub stacks: &'a mut Stacks,
    pub natives: &'a mut Natives,
    pub recordings: &'a mut [Recording],
    pub has_vms: bool,
}

impl Threads {
    pub fn add(&mut self, source: ThreadSource) {
        let key = source.key;
        self.inputs.insert(key, ThreadInput { source, thread: None, is_introduced: false });
        self.inputs[&key].source.control.set_period(self.period, true);
        self.allow_perf();
        self.inputs[&key].source.control.set_period(self.period, self.is_crowded());
    }

    pub fn remove(&mut self, key: u64, reading: &mut Reading) {
        if let Some(mut input) = self.inputs.remove(&key) {
            input.drain(self.period, reading);
            self.report_silence(&input.source, reading.recordings);
            end(input.thread, reading.recordings);
        }
    }

    pub fn introduce_again(&mut self) {
        self.inputs.values_mut().for_each(|input| input.is_introduced = false);
        self.owes_example = true;
    }

    /// Does what is quick of a change of period. False if there is none.
    pub fn hurry_to(&mut self, period: Option<u64>, recordings: &mut [Recording]) -> bool {
        if period == self.period {
            return false;
        }
        // A silence that is usual at a long period would be alarming at a short one.
        if period.is_some_and(|period| self.period.is_none_or(|before| period < before)) {
            self.check_silence(None, recordings);
            self.inputs.values().for_each(|it| it.source.control.restart_silence());
        }
        self.period = period;
        self.expect_turn(0);
        self.set_periods(true);
        true
    }

    /// Does the rest.
    pub fn settle(&mut self) {
        self.allow_perf();
        if !self.is_crowded() {
            self.set_periods(false);
        }
        self.perf_permit.take_if(|_| self.period.is_none());
    }

    pub fn drain(&mut self, reading: &mut Reading) {
        if self.owes_example
            && self.period.is_some()
            && let Some(input) = self.inputs.values().next()
        {
            self.owes_example = false;
            input.source.control.first_thread().inspect(|&it| introduce(it, reading.recordings));
        }
        self.inputs.values_mut().for_each(|input| input.drain(self.period, reading));
        if !self.is_crowded() {
            self.inputs.values().for_each(|input| input.source.control.hasten_first_tick());
        }
        self.expect_turn(LATE_NANOS);
    }

    /// Names the threads that get no ticks: now and then, or with no `now` at once.
    pub fn check_silence(&mut self, now: Option<u64>, recordings: &mut [Recording]) {
        if now.is_none_or(|now| now >= self.next_silence_check) {
            self.next_silence_check = clock::now() + SILENCE_CHECK_NANOS;
            self.inputs.values().for_each(|input| self.report_silence(&input.source, recordings));
        }
    }

    fn report_silence(&self, source: &ThreadSource, recordings: &mut [Recording]) {
        let unsampled = self.period.and_then(|period| source.control.unsampled(period));
        let Some(Unsampled { thread, name, nanos }) = unsampled else { return };
        let name = unpadded(&name);
        if !self.has_warned_of_silence.replace(true) {
            let name = String::from_utf8_lossy(&name);
            log::warn!(
                "thread {thread} ({name}) runs Lua and gets no samples: SIGPROF does not reach it"
            );
        }
        tell(&Event::Unsampled { thread, name, nanos }, recordings);
    }

    pub fn measure_interrupt(&self) -> Option<u64> {
        let input = self.inputs.values().next().filter(|_| self.perf_permit.is_some())?;
        input.source.control.measure_interrupt()
    }

    pub fn readers(&mut self) -> impl Iterator<Item = &mut RecordReader> {
        self.inputs.values_mut().map(|input| &mut input.source.records)
    }

    fn expect_turn(&self, within: u64) {
        if let Some(input) = self.inputs.values().next() {
            input.source.control.give_way_from(self.is_crowded().then(|| clock::now() + within));
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.inputs.len() > CROWD
    }

    fn set_periods(&self, is_hurried: bool) {
        self.inputs.values().for_each(|it| it.source.control.set_period(self.period, is_hurried));
    }

    /// It can take long, so the POSIX timers start first.
    fn allow_perf(&mut self) {
        if self.period.is_some() && self.perf_permit.is_none() {
            self.perf_permit = self.inputs.values().next().map(|it| it.source.control.allow_perf());
        }
    }
}

impl ThreadInput {
    fn drain(&mut self, period: Option<u64>, reading: &mut Reading) {
        let Reading { stacks, natives, recordings, has_vms } = reading;
        self.source.records.drain(stacks, natives, |records, stacks| {
            for &record in records {
                if let Record::Thread(next) = record {
                    end(self.thread.replace(next).filter(|last| last.id != next.id), recordings);
                    self.is_introduced = false;
                // With no VM open, a file is complete, and stays so.
                } else if let Some(thread) = self.thread.filter(|_| *has_vms) {
                    if !std::mem::replace(&mut self.is_introduced, true) {
                        introduce(thread, recordings);
                    }
                    for Recording { subscriber, output, .. } in recordings.iter_mut() {
                        subscriber.cpu(output, thread.id, period.unwrap_or(0), record, stacks);
                    }
                }
            }
        });
        let dropped = self.source.records.take_dropped();
        recordings.iter_mut().for_each(|it| it.output.count_dropped(dropped, 0));
    }
}

fn introduce(SampledThread { id, timer, name }: SampledThread, recordings: &mut [Recording]) {
    tell(&Event::Thread { id, name: unpadded(&name), timer }, recordings);
}

fn unpadded(name: &[u8]) -> Text {
    name.split(|&byte| byte == 0).next().unwrap_or_default().into()
}

fn tell(event: &Event, recordings: &mut [Recording]) {
    recordings.iter_mut().for_each(|it| it.subscriber.of_thread(&mut it.output, event));
}

fn end(thread: Option<SampledThread>, recordings: &mut [Recording]) {
    if let Some(thread) = thread {
        recordings.iter_mut().for_each(|recording| recording.subscriber.thread_ended(thread.id));
    }
}

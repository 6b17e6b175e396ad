//! The threads that recordings draw on.

use std::cell::Cell;
use std::collections::BTreeMap;

use std::time::Duration;

use ljprof_core::event::Event;
use ljprof_core::stacks::Renumbering;

use super::thread::{Reading, ThreadInput, end, introduce, tell, unpadded};
use super::watchdog::Watchdog;
use crate::pipeline::recording::Recording;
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
    watchdog: Watchdog,
}

impl Threads {
    pub fn add(&mut self, source: ThreadSource) {
        let key = source.key;
        self.inputs.insert(key, ThreadInput::new(source));
        self.inputs[&key].source.control.set_period(self.period, true);
        self.allow_perf();
        self.inputs[&key].source.control.set_period(self.period, self.is_crowded());
    }

    pub fn remove(&mut self, key: u64, reading: &mut Reading) {
        if let Some(mut input) = self.inputs.remove(&key) {
            input.drain(self.period, reading);
            input.blocked.report(false).inspect(|&span| input.tell_span(span, reading));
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

    pub fn watch(&mut self, reading: &mut Reading) -> Option<Duration> {
        self.watchdog.watch(self.inputs.values_mut(), reading)
    }

    /// For a file that is about to end.
    pub fn end_spans(&mut self, reading: &mut Reading) {
        let until = clock::now();
        for input in self.inputs.values_mut() {
            let activity = input.source.tasks.activity();
            input.drain(self.period, reading);
            input.end_spans((until, activity), reading);
            self.watchdog.report_open_waits(&*input.source.tasks, until, reading);
            // The waits that have ended meanwhile were passed over.
            input.drain(self.period, reading);
        }
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.inputs.values_mut().for_each(|input| input.renumber(renumbering));
        self.watchdog.renumber(renumbering);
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

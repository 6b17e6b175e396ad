//! Reads a capture that may be growing, a slice at a time.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use ljprof_core::event::{Event, Meta};
use ljprof_core::source::ReadError;

use super::sums::Sums;
use crate::debug_files::{Names, Numbering};
use crate::input::BoxedSource;

const SECOND: u64 = 1_000_000_000;
/// Pyroscope's own clients send this often, and its graphs step by it.
const SLICE_NANOS: u64 = 15 * SECOND;
/// Less than this at a file's end joins the slice before it, or the live blocks would show twice.
const SHORTEST_NANOS: u64 = SECOND;
const LOOK_AHEAD_EVENTS: usize = 1 << 14;
/// A writer has flushed its events by then.
const DELAY_NANOS: u64 = 3 * SECOND;
/// A file is then closed, and read anew if it does go on.
const LONGEST_SILENCE_NANOS: u64 = 300 * SECOND;

pub struct Slicer {
    source: BoxedSource,
    numbering: Numbering,
    pub sums: Sums,
    /// Read, and not yet summed.
    ahead: Vec<Event>,
    /// The events of the current slice so far, by their places in the file.
    pub events: Range<u64>,
    /// `None` until the slice has a clock.
    start_nanos: Option<u64>,
    clock: u64,
    pub is_complete: bool,
    pub dropped: u64,

    is_stopped: bool,
    /// Nothing is read after one.
    pub error: Option<ReadError>,
}

impl Slicer {
    pub fn new(source: BoxedSource) -> Self {
        Self {
            sums: Sums::new(source.meta()),
            source,
            numbering: Numbering::default(),
            ahead: Vec::new(),
            events: 0..0,
            start_nanos: None,
            clock: 0,
            is_complete: false,
            dropped: 0,
            is_stopped: false,
            error: None,
        }
    }

    pub fn meta(&self) -> &Meta {
        self.source.meta()
    }

    pub fn stop_reading(&mut self) {
        self.is_stopped = true;
    }

    /// Whether no more of it is to be expected. The files of processes that were killed long ago
    /// can be too many to keep open.
    pub fn has_ended(&self) -> bool {
        let is_old = now() > u128::from(self.unix_nanos().end) + u128::from(LONGEST_SILENCE_NANOS);
        self.error.is_some() || self.events.is_empty() && (self.is_complete || is_old)
    }

    /// Whether the file goes so far.
    pub fn read_to(&mut self, place: u64, names: &mut Names) -> bool {
        while self.events.end < place && (!self.ahead.is_empty() || self.read_ahead()) {
            let count = self.ahead.len().min((place - self.events.end) as usize);
            (0..count).for_each(|index| self.note(index));
            self.sum(count, names);
        }
        self.events.end >= place
    }

    /// Whether the slice is whole. If not, all that the file has so far is in it.
    pub fn read_slice(&mut self, names: &mut Names) -> bool {
        while !self.ahead.is_empty() || self.read_ahead() {
            let mut count = 0;
            while count < self.ahead.len() {
                if self.begins_next_slice(count) {
                    self.sum(count, names);
                    return true;
                }
                self.note(count);
                count += 1;
            }
            self.sum(count, names);
        }
        false
    }

    /// Whether the slice's time is over, though no later event has come.
    pub fn is_overdue(&self) -> bool {
        now() > u128::from(self.unix_nanos().start) + u128::from(SLICE_NANOS + DELAY_NANOS)
    }

    /// Begins the next slice, and gives the time of this one since 1970. Its sums are to be taken.
    pub fn cut(&mut self) -> Range<u64> {
        let time = self.unix_nanos();
        (self.events.start, self.start_nanos, self.dropped) = (self.events.end, None, 0);
        time
    }

    fn unix_nanos(&self) -> Range<u64> {
        let unix = |nanos| self.meta().started_unix_nanos.saturating_add(nanos);
        unix(self.start_nanos.unwrap_or(self.clock))..unix(self.clock)
    }

    fn read_ahead(&mut self) -> bool {
        let before = self.ahead.len();
        if self.error.is_none() && !self.is_stopped {
            self.error = self
                .source
                .read(&mut self.ahead)
                .err()
                .filter(|it| !matches!(it, ReadError::Cut { .. }));
        }

        self.ahead.len() > before
    }

    fn begins_next_slice(&mut self, index: usize) -> bool {
        let (&Event::Clock { nanos }, Some(start)) = (&self.ahead[index], self.start_nanos) else {
            return false;
        };
        let end = start.saturating_add(SLICE_NANOS);
        if nanos < end {
            return false;
        }
        while self.ahead.len() - index < LOOK_AHEAD_EVENTS && self.read_ahead() {}
        let is_later = |event: &Event| matches!(*event, Event::Clock { nanos } if nanos.saturating_sub(end) > SHORTEST_NANOS);
        self.ahead.last() != Some(&Event::Complete)
            || self.ahead[index..].iter().rev().any(is_later)
    }

    fn note(&mut self, index: usize) {
        self.is_complete = matches!(self.ahead[index], Event::Complete);
        match self.ahead[index] {
            Event::Clock { nanos } => {
                // After a long silence, the slice begins with what has ended it.
                let is_late = nanos.saturating_sub(self.clock) >= SLICE_NANOS;
                self.start_nanos.get_or_insert(if is_late { nanos } else { self.clock });
                self.clock = self.clock.max(nanos);
            }
            Event::Dropped { samples, memory_events } => {
                self.dropped = self.dropped.saturating_add(samples).saturating_add(memory_events);
            }
            _ => {}
        }
    }

    fn sum(&mut self, count: usize, names: &mut Names) {
        let mut events: Vec<_> = self.ahead.drain(..count).collect();
        self.events.end += count as u64;
        self.numbering.name(&mut events, 0, names);
        if let Err(error) = self.sums.add(&events) {
            (self.error, self.ahead) = (Some(error), Vec::new());
        }
    }
}

fn now() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
}

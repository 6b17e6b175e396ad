//! What a sender remembers of the labels that it has sent. Signal-safe, once it is made.

use crate::registry::tasks::{MOST_LABEL_BYTES, Tasks};

/// A thread can be renamed at any time, and most are soon after they start.
const EVENTS_BETWEEN_NAMES: u64 = 256;

pub struct LabelState {
    pub(super) sent: Key,
    events: u64,
    /// It has room for the most.
    pub(super) packed: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) tasks: usize,
    pub(super) stamp: u64,
    pub(super) generation: u64,
    pub(super) own: u64,
}

impl LabelState {
    pub(super) fn new() -> Self {
        Self { sent: Key::default(), events: 0, packed: Vec::with_capacity(MOST_LABEL_BYTES) }
    }

    /// For each sample, on the tasks' own thread.
    pub fn follow_thread_name(&mut self, tasks: &Tasks) {
        self.events += 1;
        if self.events.is_power_of_two() || self.events.is_multiple_of(EVENTS_BETWEEN_NAMES) {
            tasks.read_thread_name();
        }
    }

    /// For another thread than the tasks' own, to which their stamp proves nothing.
    pub fn forget(&mut self) {
        self.sent = Key::default();
    }
}

//! Tarantool's account of what each place still holds.

use std::collections::BTreeMap;

use super::memory_events::MemoryEvents;
use crate::event::Text;

/// By the text of the place.
pub type HeapDelta = BTreeMap<Text, Held>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub bytes: i128,
    pub allocs: u64,
    pub frees: u64,
}

impl Held {
    fn credit(&mut self, bytes: u64, count: u64) {
        self.bytes += i128::from(bytes);
        self.allocs = self.allocs.saturating_add(count);
    }

    fn debit(&mut self, bytes: u64, count: u64) {
        self.bytes -= i128::from(bytes);
        self.frees = self.frees.saturating_add(count);
    }
}

/// A resized block is credited to its earlier place, yet later freed from the place that resized
/// it. That misplaces bytes, and is kept only so that the figures match Tarantool's.
pub fn heap_delta(events: &MemoryEvents) -> HeapDelta {
    let mut delta = HeapDelta::new();
    for row in events.alloc.iter().filter(|row| row.allocated > 0) {
        delta.entry(row.place.clone()).or_default().credit(row.allocated, row.count);
    }
    for earlier in events.realloc.iter().chain(&events.free).flat_map(|row| &row.overrides) {
        let (place, count) = (&earlier.place, earlier.count);
        if earlier.allocated > 0 {
            delta.entry(place.clone()).or_default().credit(earlier.allocated, count);
        }
        if earlier.freed > 0 {
            delta.entry(place.clone()).or_default().debit(earlier.freed, count);
        }
    }
    delta
}

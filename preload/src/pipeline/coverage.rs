//! What can be recorded on this host. It describes the address space, and so holds in a forked child.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ljprof_core::event::{Event, Text};
use once_cell::race::OnceBox;

static IS_LOOP_WATCHED: AtomicBool = AtomicBool::new(false);
static GAPS: [OnceBox<Text>; 16] = [const { OnceBox::new() }; _];

pub fn note_loop_watched() {
    IS_LOOP_WATCHED.store(true, Relaxed);
}

/// A sentence on what cannot be recorded. Allocates.
pub fn note_gap(gap: &str) {
    let gap = gap.as_bytes();
    GAPS.iter().find(|slot| **slot.get_or_init(|| Box::new(gap.into())) == *gap);
}

/// How much of it a file has been told.
#[derive(Default)]
pub struct Told {
    is_loop_watched: bool,
    gaps: usize,
}

impl Told {
    pub fn news(&mut self) -> Option<Event> {
        if !self.is_loop_watched && IS_LOOP_WATCHED.load(Relaxed) {
            self.is_loop_watched = true;
            return Some(Event::LoopWatched);
        }
        let gap = GAPS.get(self.gaps)?.get()?;
        self.gaps += 1;
        Some(Event::Gap(gap.clone()))
    }
}

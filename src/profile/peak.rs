//! What each stack held when the heap was largest.
//!
//! A growing heap sets a new peak with every block, so copying all stacks each time would be
//! quadratic. Instead a stack saves its figure the first time that it changes after a peak.

use super::Estimate;
use crate::event::StackId;

#[derive(Default)]
pub struct Peak {
    stacks: Vec<Holding>,
    bytes: f64,
    highest_bytes: f64,
    /// How many times a new peak has been set.
    peaks: u64,
}

#[derive(Clone, Copy, Default)]
struct Holding {
    now: Estimate,
    saved: Estimate,
    saved_at_peak: u64,
}

impl Peak {
    #[inline]
    pub fn add(&mut self, stack: StackId, bytes: Estimate) {
        *self.about_to_change(stack) += bytes;
        self.bytes += bytes.value;
        if self.bytes > self.highest_bytes {
            self.highest_bytes = self.bytes;
            self.peaks += 1;
        }
    }

    #[inline]
    pub fn remove(&mut self, stack: StackId, bytes: Estimate) {
        let now = self.about_to_change(stack);
        now.value -= bytes.value;
        // Rounding can leave a trace below zero, which has no square root.
        now.variance = (now.variance - bytes.variance).max(0.0);
        self.bytes -= bytes.value;
    }

    /// By stack number, as far as the last stack that ever held a block.
    pub fn holdings(&self) -> impl Iterator<Item = Estimate> + '_ {
        self.stacks
            .iter()
            .map(|stack| if stack.saved_at_peak == self.peaks { stack.saved } else { stack.now })
    }

    #[inline]
    fn about_to_change(&mut self, stack: StackId) -> &mut Estimate {
        let index = stack.0 as usize;
        if index >= self.stacks.len() {
            self.stacks.resize(index + 1, Holding::default());
        }
        let holding = &mut self.stacks[index];
        if holding.saved_at_peak != self.peaks {
            (holding.saved, holding.saved_at_peak) = (holding.now, self.peaks);
        }
        &mut holding.now
    }
}

//! What each stack held when a process's heap was largest.
//!
//! A growing heap sets a new peak with every block, so copying all stacks each time would be
//! quadratic. Instead a stack saves its figure the first time that it changes after a peak.

use super::Estimate;

#[derive(Default)]
pub struct Peak {
    /// What is live now.
    pub bytes: f64,
    highest_bytes: f64,
    /// How many times a new peak has been set.
    pub number: u64,
    pub nanos: u64,
}

impl Peak {
    /// Takes this moment for the peak, if it is the highest yet.
    #[inline]
    pub fn consider(&mut self, nanos: u64) {
        if self.bytes > self.highest_bytes {
            (self.highest_bytes, self.nanos) = (self.bytes, nanos);
            self.number += 1;
        }
    }
}

/// The live bytes of one stack.
#[derive(Default)]
pub struct Holding {
    now: Estimate,
    saved: Estimate,
    saved_at_peak: u64,
}

impl Holding {
    #[inline]
    pub fn add(&mut self, bytes: Estimate, peak: &mut Peak) {
        *self.about_to_change(peak) += bytes;
        peak.bytes += bytes.value;
    }

    #[inline]
    pub fn remove(&mut self, bytes: Estimate, peak: &mut Peak) {
        *self.about_to_change(peak) -= bytes;
        peak.bytes -= bytes.value;
    }

    pub fn at(&self, peak: &Peak) -> Estimate {
        if self.saved_at_peak == peak.number { self.saved } else { self.now }
    }

    #[inline]
    fn about_to_change(&mut self, peak: &Peak) -> &mut Estimate {
        if self.saved_at_peak != peak.number {
            (self.saved, self.saved_at_peak) = (self.now, peak.number);
        }
        &mut self.now
    }
}

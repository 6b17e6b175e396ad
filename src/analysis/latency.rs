//! What a profile knows of waits, stalls and pauses, beyond the time that each stack has waited.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Estimate, Lengths, ThreadKey};
use crate::event::{StackId, Text};
use crate::labels::{Label, Labels};
use crate::latency::{PauseCause, Stall, WaitKind};

#[derive(Debug, Default)]
pub struct Latency {
    pub waits: FxHashMap<WaitPlace, Waits>,
    pub stalls: Vec<StallAt>,
    pub pauses: FxHashMap<(PauseCause, StackId), Lengths>,
    /// Whether a stall would have been seen.
    pub is_loop_watched: bool,
    /// What the library could not record.
    pub gaps: BTreeSet<Text>,
}

impl Latency {
    /// It joins a stall that the file before has left open, `seam_nanos` earlier at most.
    pub(super) fn add_stall(&mut self, mut new: StallAt, seam_nanos: u64) {
        let goes_on = |last: &mut StallAt| {
            let end = last.start_nanos.saturating_add(last.stall.nanos);
            last.stall.is_open
                && last.thread == new.thread
                && end.abs_diff(new.start_nanos) < seam_nanos
        };
        if let Some(last) = self.stalls.pop_if(goes_on) {
            let end = new.start_nanos.saturating_add(new.stall.nanos);
            let whole = Stall {
                nanos: end.saturating_sub(last.start_nanos),
                cpu_nanos: last.stall.cpu_nanos.saturating_add(new.stall.cpu_nanos),
                ..new.stall
            };
            let start_nanos = last.start_nanos;
            let longer = if last.stall.nanos > new.stall.nanos { last } else { new };
            new = StallAt {
                start_nanos,
                stall: Stall { kind: longer.stall.kind, ..whole },
                ..longer
            };
        }
        self.stalls.push(new);
    }

    pub(super) fn len(&self) -> usize {
        self.waits.len() + self.stalls.len() + self.pauses.len() + self.gaps.len()
    }
}

/// Whom a wait holds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Urgency {
    Request,
    Other,
    /// Outside a request, it is a sleep, or takes up most of its file.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaitPlace {
    pub urgency: Urgency,
    pub kind: WaitKind,
    pub stack: StackId,
}

#[derive(Clone, Debug, Default)]
pub struct Waits {
    /// Microseconds, within the selected time.
    pub total: Estimate,
    /// Whole, also where they reach out of that time.
    pub lengths: Lengths,
    /// How many had not ended when the recording did.
    pub open: u64,
    /// The microseconds of each procedure or URI.
    pub requests: FxHashMap<Label, f64>,
}

#[derive(Clone, Debug)]
pub struct StallAt {
    /// Since the start of the earliest file.
    pub start_nanos: u64,
    pub thread: ThreadKey,
    pub stack: StackId,
    pub labels: Labels,
    pub stall: Stall,
}

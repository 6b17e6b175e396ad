//! The one profile model, from which every report is drawn. Offline.
//!
//! Building it takes memory for each distinct stack and each live block, and none for an event.

mod builder;
mod heap;
mod metric;
mod peak;
mod recording;
#[cfg(test)]
mod tests;

pub use builder::Builder;
pub use metric::{Estimate, Metric, Unit, Weights};
pub use recording::{CpuTime, Recording, Refusals, Thread, Usage, Vm};

use rustc_hash::FxHashMap;

use crate::event::{StackId, Text};
use crate::source::{ReadError, Source};
use crate::stacks::Stacks;

/// What each stack cost, by every metric.
#[derive(Debug)]
pub struct Profile {
    pub recording: Recording,
    /// Its numbers are its own, not the source's.
    pub stacks: Stacks,
    /// How many times the JIT compiler gave up, by place and reason.
    pub trace_aborts: FxHashMap<TraceAbort, u64>,
    /// By stack number. What came with no stack is under `[unknown]`, so the first is zero.
    weights: Vec<Weights>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TraceAbort {
    pub start: StackId,
    pub stack: StackId,
    pub reason: Text,
}

impl Profile {
    /// Reads as much of `source` as can be read, and gives the error that stopped it, if any.
    pub fn read(source: &mut dyn Source) -> (Self, Option<ReadError>) {
        let mut builder = Builder::new(source.meta().clone());
        let mut events = Vec::new();
        let error = loop {
            events.clear();
            let outcome = source.read(&mut events);
            events.iter().for_each(|event| builder.push(event));
            if outcome.is_err() || events.is_empty() {
                break outcome.err();
            }
        };
        let mut profile = builder.finish();
        profile.recording.complete &= error.is_none();
        (profile, error)
    }

    /// Each stack that has any of `metric`, with its own weight: that of its callees is apart.
    pub fn weights(&self, metric: Metric) -> impl Iterator<Item = (StackId, Estimate)> + '_ {
        (0..)
            .zip(&self.weights)
            .map(move |(number, weights)| (StackId(number), weights[metric]))
            .filter(|(_, weight)| weight.value > 0.0)
    }

    pub fn total(&self, metric: Metric) -> Estimate {
        self.weights(metric).map(|(_, weight)| weight).sum()
    }
}

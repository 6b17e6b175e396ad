//! The one profile model, from which every report is drawn. Offline.
//!
//! Building it takes memory for each distinct stack and each live block, and none for an event.

mod account;
mod builder;
mod growth;
mod heap;
mod heaps;
mod limits;
mod metric;
pub mod observer;
mod peak;
mod recording;
mod selection;
#[cfg(test)]
mod tests;
mod tree;

pub use builder::Builder;
pub use growth::{Growth, Trend};
pub use metric::{Blocks, Estimate, Metric, Unit, Weights};
pub use observer::Observer;
pub use recording::{
    CpuTime, File, Process, Recording, Refusals, Thread, ThreadKey, Usage, Vm, VmKey,
};
pub use selection::Selection;

use rustc_hash::FxHashMap;

use crate::event::{StackId, Text, VmId};
use crate::source::{ReadError, Source};
use crate::stacks::Stacks;

/// What each stack cost, by every metric.
#[derive(Debug, Default)]
pub struct Profile {
    pub recording: Recording,
    /// Its numbers are its own, not the source's.
    pub stacks: Stacks,
    /// How many times the JIT compiler gave up, by place and reason.
    pub trace_aborts: FxHashMap<TraceAbort, u64>,
    /// The weights by process and VM, if `Selection::by_vm` asked. One stack of one VM can have
    /// several shares, which add up.
    pub shares: Vec<Share>,
    /// What was freed before it had survived a collection.
    pub garbage: FxHashMap<StackId, Blocks>,
    /// Of each stack that ever retained anything.
    pub growth: FxHashMap<StackId, Growth>,
    /// By stack number. What came with no stack is under `[unknown]`, so the first is zero.
    weights: Vec<Weights>,
}

#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// An index into `Recording::processes`.
    pub process: usize,
    pub vm: Option<VmId>,
    pub stack: StackId,
    pub weights: Weights,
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
        let mut builder =
            Builder::new(source.meta().started_unix_nanos, Selection::default(), None);
        let error = builder.read(source).1;
        (builder.finish(), error)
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

    fn add(&mut self, share: Share, keeps_shares: bool) {
        let index = share.stack.0 as usize;
        if index >= self.weights.len() {
            self.weights.resize(index + 1, Weights::default());
        }
        self.weights[index] += share.weights;
        self.shares.extend(keeps_shares.then_some(share));
    }

    fn add_lifetimes(&mut self, stack: StackId, garbage: Blocks, growth: Option<Growth>) {
        if garbage.count.value > 0.0 {
            *self.garbage.entry(stack).or_default() += garbage;
        }
        if let Some(growth) = growth {
            self.growth.entry(stack).and_modify(|sum| *sum += growth).or_insert(growth);
        }
    }
}

//! What each stack cost.

use rustc_hash::FxHashMap;

use super::{Blocks, Estimate, Growth, Holdings, Latency, Metric, Recording, Weights};
use crate::event::{Function, Marker, StackId, Text, VmId};
use crate::jit::Barrier;
use crate::labels::Labels;
use crate::stacks::Stacks;

/// What each stack cost, by every metric.
#[derive(Debug, Default)]
pub struct Profile {
    pub recording: Recording,
    /// Its numbers are its own, not the source's.
    pub stacks: Stacks,
    /// How many times the JIT compiler gave up, by place and reason.
    pub trace_aborts: FxHashMap<TraceAbort, u64>,
    /// How many times it left code to the interpreter without that.
    pub trace_barriers: FxHashMap<TraceBarrier, u64>,
    /// The weights by process and VM, if `Selection::by_vm` asked. One stack of one VM can have
    /// several shares, which add up.
    pub shares: Vec<Share>,
    /// What was freed before it had survived a collection.
    pub garbage: FxHashMap<StackId, Blocks>,
    /// Of each stack that ever retained anything.
    pub growth: FxHashMap<StackId, Growth>,
    pub latency: Latency,
    pub holdings: Holdings,
    /// What `ProfileBuilder::add_heap` has asked for. They hold nothing but memory.
    pub other_heaps: Vec<Profile>,
    /// The CPU time, the allocated bytes and the waits that are not idle of each set of labels.
    pub by_labels: Vec<(Labels, Weights)>,
    /// By stack number. What came with no stack is under `[unknown]`, so the first is zero.
    pub(super) weights: Vec<Weights>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceBarrier {
    pub barrier: Barrier,
    pub start: StackId,
    pub stack: StackId,
}

impl Profile {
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

    /// What the stacks under `[folded]` have of each of `metrics`.
    pub fn folded(&self, metrics: &[Metric]) -> Vec<f64> {
        let mut is_folded = vec![false];
        for &(parent, frame) in self.stacks.nodes() {
            let function = self.stacks.function(frame.function);
            is_folded.push(
                is_folded[parent.0 as usize]
                    || matches!(function, Function::Marker(Marker::Folded)),
            );
        }
        let sum = |&metric: &Metric| {
            let folded = self.weights(metric).filter(|(stack, _)| is_folded[stack.0 as usize]);
            folded.map(|(_, weight)| weight.value).sum()
        };
        metrics.iter().map(sum).collect()
    }

    pub(super) fn add(&mut self, mut share: Share, keeps_shares: bool) {
        share.weights[Metric::Wall] =
            [Metric::Cpu, Metric::Wait].map(|it| share.weights[it]).into_iter().sum();
        let index = share.stack.0 as usize;
        if index >= self.weights.len() {
            self.weights.resize(index + 1, Weights::default());
        }
        self.weights[index] += share.weights;
        self.shares.extend(keeps_shares.then_some(share));
    }

    pub(super) fn add_lifetimes(
        &mut self,
        stack: StackId,
        garbage: Blocks,
        growth: Option<Growth>,
    ) {
        if garbage.count.value > 0.0 {
            *self.garbage.entry(stack).or_default() += garbage;
        }
        if let Some(growth) = growth {
            self.growth.entry(stack).and_modify(|sum| *sum += growth).or_insert(growth);
        }
    }
}

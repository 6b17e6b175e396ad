//! A call tree whose frames are told apart as each output needs.

use std::hash::Hash;
use std::ops::AddAssign;

use indexmap::IndexSet;
use ljprof_core::analysis::{Estimate, Metric, Profile};
use ljprof_core::event::StackId;
use rustc_hash::FxBuildHasher;

/// The node above every stack. It has no frame.
pub const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    /// Always an earlier node.
    pub parent: usize,
    pub frame: usize,
}

pub struct Tree<F> {
    pub frames: IndexSet<F, FxBuildHasher>,
    /// All but the root, so that the first is node 1.
    nodes: IndexSet<Node, FxBuildHasher>,
}

/// Where a profile's stacks are in a tree.
#[derive(Default)]
pub struct Placed(pub(super) Vec<usize>);

impl Placed {
    pub fn node(&self, stack: StackId) -> usize {
        self.0[stack.0 as usize]
    }
}

impl<F: Eq + Hash> Tree<F> {
    pub fn new() -> Self {
        Self { frames: IndexSet::default(), nodes: IndexSet::default() }
    }

    pub fn child(&mut self, parent: usize, frame: usize) -> usize {
        self.nodes.insert_full(Node { parent, frame }).0 + 1
    }

    /// With the root.
    pub fn size(&self) -> usize {
        self.nodes.len() + 1
    }

    /// Of any node but the root.
    pub fn node(&self, node: usize) -> Node {
        self.nodes[node - 1]
    }

    pub fn frame(&self, node: usize) -> &F {
        &self.frames[self.node(node).frame]
    }

    /// Every node but the root, parents first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (usize, Node)> + '_ {
        self.nodes.iter().enumerate().map(|(index, &node)| (index + 1, node))
    }

    /// A node and those above it, without the root.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.node(node).parent))
            .take_while(|&node| node != ROOT)
    }

    /// Each node's own weight.
    pub fn weights(&self, profile: &Profile, placed: &Placed, metric: Metric) -> Vec<Estimate> {
        let mut weights = vec![Estimate::default(); self.size()];
        for (stack, weight) in profile.weights(metric) {
            weights[placed.node(stack)] += weight;
        }
        weights
    }

    /// Each node's weight with that of all below it.
    pub fn totals<W: Copy + AddAssign>(&self, own: &[W]) -> Vec<W> {
        let mut totals = own.to_vec();
        for (index, node) in self.nodes().rev() {
            let total = totals[index];
            totals[node.parent] += total;
        }
        totals
    }

    /// Each frame's own weight, and its total. A stack counts once, however often a frame recurs.
    pub fn by_frame<W: Copy + Default + AddAssign>(&self, own: &[W]) -> Vec<(W, W)>
    where
        F: Ord,
    {
        let totals = self.totals(own);
        let mut sums = vec![(W::default(), W::default()); self.frames.len()];
        let mut times_on_path = vec![0u32; sums.len()];
        for step in self.walk(|_| true) {
            match step {
                Step::Enter(node) => {
                    let frame = self.node(node).frame;
                    sums[frame].0 += own[node];
                    if times_on_path[frame] == 0 {
                        sums[frame].1 += totals[node];
                    }
                    times_on_path[frame] += 1;
                }
                Step::Leave(node) => times_on_path[self.node(node).frame] -= 1,
            }
        }
        sums
    }

    /// Goes depth first through the nodes that are `wanted`, siblings in the order of their frames.
    pub fn walk(&self, wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = Step>
    where
        F: Ord,
    {
        let mut sorted: Vec<_> = self.nodes().filter(|&(index, _)| wanted(index)).collect();
        sorted.sort_unstable_by_key(|&(_, node)| (node.parent, &self.frames[node.frame]));
        let children = move |of: usize, waiting: &mut Vec<Step>| {
            let start = sorted.partition_point(|(_, node)| node.parent < of);
            let end = sorted.partition_point(|(_, node)| node.parent <= of);
            waiting.extend(sorted[start..end].iter().rev().map(|&(index, _)| Step::Enter(index)));
        };
        let mut waiting = Vec::new();
        children(ROOT, &mut waiting);
        std::iter::from_fn(move || {
            let step = waiting.pop()?;
            if let Step::Enter(node) = step {
                waiting.push(Step::Leave(node));
                children(node, &mut waiting);
            }
            Some(step)
        })
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    Enter(usize),
    Leave(usize),
}

/// Rounds a series so that its sum is right, by carrying each remainder to the next.
#[derive(Clone, Copy, Default)]
pub struct Rounding {
    exact: f64,
    given: u64,
}

impl Rounding {
    pub fn all(weights: &[Estimate]) -> Vec<u64> {
        let mut rounding = Self::default();
        weights.iter().map(|weight| rounding.whole(weight.value)).collect()
    }

    pub fn whole(&mut self, value: f64) -> u64 {
        self.exact += value;
        // The cap leaves room for sums, also in the signed numbers of other formats.
        let sum = (self.exact.round() as u64).min(1 << 62);
        sum - std::mem::replace(&mut self.given, sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_the_sum_and_the_zeros() {
        let mut rounding = Rounding::default();
        let wholes = [1.4, 1.4, 0.0, 1.4, 1.4, 1.4].map(|value| rounding.whole(value));
        assert_eq!(wholes, [1, 2, 0, 1, 2, 1]);
    }
}

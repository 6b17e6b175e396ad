//! Sums by whole stack, for the questions that a function's name alone does not answer.

use std::ops::AddAssign;

use ljprof_core::event::StackId;
use rustc_hash::FxHashMap;

use super::{Label, Placed, Step, Traces, Tree, View};

/// The view's tree without its traces: a path is the same one, compiled or not.
pub struct Paths {
    tree: Tree<Label>,
    placed: Placed,
    /// By node.
    ranks: Vec<usize>,
}

/// Paths compare in an order that does not depend on that of the events.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    rank: usize,
    node: usize,
}

impl Paths {
    pub fn new(view: &View) -> Self {
        let (tree, placed) = view.tree_by(Traces::Hidden, |label, _| label);
        let mut ranks = vec![0; tree.size()];
        for (rank, step) in tree.walk(|_| true).enumerate() {
            if let Step::Enter(node) = step {
                ranks[node] = rank;
            }
        }
        Self { tree, placed, ranks }
    }

    pub fn of(&self, stack: StackId) -> Path {
        let node = self.placed.node(stack);
        Path { rank: self.ranks[node], node }
    }

    pub fn sum<T: AddAssign + Copy>(
        &self,
        by_stack: impl Iterator<Item = (StackId, T)>,
    ) -> FxHashMap<Path, T> {
        let mut sums = FxHashMap::default();
        for (stack, value) in by_stack {
            let path = self.of(stack);
            sums.entry(path).and_modify(|sum| *sum += value).or_insert(value);
        }
        sums
    }

    /// Leaf first.
    pub fn frames(&self, path: Path) -> impl Iterator<Item = &Label> {
        self.tree.ancestry(path.node).map(|node| self.tree.frame(node))
    }
}

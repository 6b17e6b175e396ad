//! Sums by whole stack, for the questions that a function's name alone does not answer.

use std::ops::AddAssign;

use indexmap::IndexSet;
use ljprof_core::event::StackId;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Label, Node, View};

/// The view's tree without its traces: a path is the same one, compiled or not.
pub struct Paths<'a> {
    view: &'a View<'a>,
    nodes: IndexSet<Node, FxBuildHasher>,
    /// By the view's node.
    path_of_node: Vec<usize>,
}

/// Paths compare in an order that does not depend on that of the events.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(usize);

impl<'a> Paths<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let (mut nodes, mut path_of_node) = (IndexSet::default(), vec![0; view.nodes.len()]);
        for &(index, _) in &view.preorder {
            let Node { parent, label } = view.nodes[index];
            let parent = parent.map(|parent| path_of_node[parent]);
            path_of_node[index] = match parent {
                Some(parent) if view.labels[label].runs_its_caller() => parent,
                _ => nodes.insert_full(Node { parent, label }).0,
            };
        }
        Self { view, nodes, path_of_node }
    }

    pub fn sum<T: AddAssign + Copy>(
        &self,
        by_stack: impl Iterator<Item = (StackId, T)>,
    ) -> FxHashMap<Path, T> {
        let mut sums = FxHashMap::default();
        for (stack, value) in by_stack {
            let path = Path(self.path_of_node[self.view.node_of_stack[stack.0 as usize]]);
            sums.entry(path).and_modify(|sum| *sum += value).or_insert(value);
        }
        sums
    }

    /// Leaf first.
    pub fn frames(&self, path: Path) -> impl Iterator<Item = &'a Label> {
        std::iter::successors(Some(self.nodes[path.0]), |node| Some(self.nodes[node.parent?]))
            .map(|node| &self.view.labels[node.label])
    }
}

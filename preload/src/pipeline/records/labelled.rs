//! Puts a ring's current labels on its current stack, as the leaf.

use ljprof_core::event::{FunctionId, StackId};
use ljprof_core::stacks::{Renumbering, Stacks};

#[derive(Default)]
pub struct Labelled {
    labels: Option<FunctionId>,
    /// The outcome for the current stack, once an event has needed it.
    pub stack: Option<StackId>,
    /// The node that the current stack is, if any.
    node: Option<usize>,
    /// The last outcome for each node.
    of_nodes: Vec<Option<(FunctionId, StackId)>>,
}

impl Labelled {
    pub fn set_labels(&mut self, labels: FunctionId) {
        (self.labels, self.stack) = (Some(labels), None);
    }

    pub fn stack_changed(&mut self) {
        (self.node, self.stack) = (None, None);
    }

    #[inline(always)]
    pub fn use_node(&mut self, node: usize) {
        let last = self.of_nodes.get(node).copied().flatten();
        self.stack =
            last.filter(|&(labels, _)| Some(labels) == self.labels).map(|(_, stack)| stack);
        self.node = Some(node);
    }

    pub fn forget_nodes(&mut self) {
        self.of_nodes.clear();
    }

    #[inline(never)]
    pub fn apply(&mut self, bare: StackId, stacks: &mut Stacks) -> StackId {
        let Some(labels) = self.labels else { return bare };
        let stack = *self.stack.insert(stacks.push_plain(bare, labels));
        if let Some(node) = self.node {
            self.of_nodes.resize(self.of_nodes.len().max(node + 1), None);
            self.of_nodes[node] = Some((labels, stack));
        }
        stack
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        *self = Self { labels: self.labels.map(|it| renumbering.function(it)), ..Self::default() };
    }
}

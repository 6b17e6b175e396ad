//! A profile's stacks as the user asked to see them: frames hidden, named and merged.

mod label;
mod paths;
mod tables;

pub use label::{Kind, Label};
pub use paths::{Path, Paths};
pub use tables::{FunctionRow, Site};

use clap::{Args, ValueEnum};
use indexmap::IndexSet;
use ljprof_core::event::{Frame, Function, Marker, Role};
use ljprof_core::profile::{Estimate, Metric, Profile};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::debug_files::NativeLines;

#[derive(Args, Clone, Copy)]
pub struct ViewOptions {
    /// Which line a frame shows
    #[arg(long, value_enum, default_value_t = By::Function)]
    pub by: By,
    /// Which native frames are shown
    #[arg(long, value_enum, default_value_t = Frames::Mixed)]
    pub frames: Frames,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// The line that defines the function
    Function,
    /// The line that was running; in native code too, if it has DWARF
    Line,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Frames {
    /// Only the C functions that Lua calls
    Lua,
    /// All but the machinery of LuaJIT and ljprof
    Mixed,
    /// Every one
    All,
}

impl Frames {
    pub fn shows(self, function: &Function, role: Role) -> bool {
        match self {
            Self::All => true,
            _ if role == Role::Plumbing => false,
            Self::Mixed => true,
            Self::Lua => role == Role::CFunction || !matches!(function, Function::Native { .. }),
        }
    }
}

/// One path from a root.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    /// Always an earlier node.
    parent: Option<usize>,
    label: usize,
}

/// A call tree, which serves every metric.
pub struct View<'a> {
    pub profile: &'a Profile,
    pub options: ViewOptions,
    /// Empty unless the view is by line.
    pub native_lines: NativeLines,
    labels: IndexSet<Label, FxBuildHasher>,
    nodes: IndexSet<Node, FxBuildHasher>,
    /// By stack number.
    node_of_stack: Vec<usize>,
    /// Each node and its depth, parents first, and siblings in the order of their texts.
    preorder: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: ViewOptions) -> Self {
        let (mut labels, mut nodes) = (IndexSet::default(), IndexSet::default());
        let mut known_labels = FxHashMap::default();
        let mut node_of_stack = vec![None];
        let native_lines = NativeLines::find(profile, options);
        for &(parent, frame @ Frame { function: id, position, role }) in profile.stacks.nodes() {
            let (parent, function) =
                (node_of_stack[parent.0 as usize], profile.stacks.function(id));
            if !options.frames.shows(function, role) {
                node_of_stack.push(parent);
                continue;
            }
            if let Some(chain) = native_lines.labels(frame) {
                node_of_stack.push(chain.iter().fold(parent, |parent, label| {
                    let label = labels.insert_full(label.clone()).0;
                    Some(nodes.insert_full(Node { parent, label }).0)
                }));
                continue;
            }
            let has_line = options.by == By::Line && matches!(function, Function::Lua { .. });
            let line = has_line.then_some(position);
            let label = *known_labels
                .entry((id, line))
                .or_insert_with(|| labels.insert_full(Label::new(function, line)).0);
            node_of_stack.push(Some(nodes.insert_full(Node { parent, label }).0));
        }

        // Only native frames are ever hidden, so a stack with none left had no Lua code on it.
        let label = labels.insert_full(Label::new(&Function::Marker(Marker::Host), None)).0;
        let host = nodes.insert_full(Node { parent: None, label }).0;
        let node_of_stack = node_of_stack.into_iter().map(|node| node.unwrap_or(host)).collect();

        let mut view = Self {
            profile,
            options,
            native_lines,
            labels,
            nodes,
            node_of_stack,
            preorder: Vec::new(),
        };
        view.preorder = view.sorted_preorder();
        view
    }

    /// Calls `visit` with each stack that has any of `metric`, root first, in a fixed order.
    pub fn each_stack<E>(
        &self,
        metric: Metric,
        mut visit: impl FnMut(&[&Label], Estimate) -> Result<(), E>,
    ) -> Result<(), E> {
        let weights = self.weights(metric);
        let mut path = Vec::new();
        for &(node, depth) in &self.preorder {
            path.truncate(depth);
            path.push(self.label(node));
            if weights[node].value > 0.0 {
                visit(&path, weights[node])?;
            }
        }
        Ok(())
    }

    /// Each node's own weight.
    fn weights(&self, metric: Metric) -> Vec<Estimate> {
        let mut weights = vec![Estimate::default(); self.nodes.len()];
        for (stack, weight) in self.profile.weights(metric) {
            weights[self.node_of_stack[stack.0 as usize]] += weight;
        }
        weights
    }

    fn label(&self, node: usize) -> &Label {
        &self.labels[self.nodes[node].label]
    }

    fn sorted_preorder(&self) -> Vec<(usize, usize)> {
        let parent = |node: usize| self.nodes[node].parent;
        let mut by_parent: Vec<usize> = (0..self.nodes.len()).collect();
        by_parent.sort_unstable_by_key(|&node| (parent(node), self.label(node)));
        let children = |of: Option<usize>, depth: usize| {
            let start = by_parent.partition_point(|&node| parent(node) < of);
            let end = by_parent.partition_point(|&node| parent(node) <= of);
            by_parent[start..end].iter().rev().map(move |&node| (node, depth))
        };
        let mut waiting: Vec<_> = children(None, 0).collect();
        let mut preorder = Vec::with_capacity(self.nodes.len());
        while let Some((node, depth)) = waiting.pop() {
            preorder.push((node, depth));
            waiting.extend(children(Some(node), depth + 1));
        }
        preorder
    }
}

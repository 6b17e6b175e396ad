//! A profile's stacks as the user asked to see them: frames hidden, named and merged, and the
//! sums that reports draw from them. It knows no screen and no file format.

pub mod collector;
pub mod groups;
pub mod holders;
pub mod jit;
mod label;
pub mod memory;
pub mod namesakes;
mod native_lines;
mod options;
mod paths;
pub mod resident;
pub mod stalls;
mod tables;
mod tree;
pub mod waits;

pub use label::{Kind, Label, digest_text, numbered};
pub use options::{By, Frames, Traces, ViewOptions};
pub use paths::{Path, Paths};
pub use tables::{FunctionRow, Site};
pub use tree::{Placed, ROOT, Rounding, Step, Tree};

use std::hash::Hash;

use ljprof_core::analysis::{Estimate, Metric, Profile};
use ljprof_core::event::{Frame, Function, Marker};
use rustc_hash::FxHashMap;

use crate::debug_files::DebugFolders;
use native_lines::NativeLines;

/// A call tree, which serves every metric.
pub struct View<'a> {
    pub profile: &'a Profile,
    pub options: ViewOptions,
    /// Empty unless the view is by line.
    pub native_lines: NativeLines,
    /// With its traces.
    pub tree: Tree<Label>,
    placed: Placed,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: ViewOptions, debug: &DebugFolders) -> Self {
        let native_lines = NativeLines::find(profile, options, debug);
        let mut view =
            Self { profile, options, native_lines, tree: Tree::new(), placed: Placed::default() };
        (view.tree, view.placed) = view.tree_by(Traces::Shown, |label, _| label);
        view
    }

    /// Frames that `describe` makes equal are merged. It gets no frame for `[host]`, which stands
    /// for a stack that is hidden whole.
    pub fn tree_by<F: Eq + Hash>(
        &self,
        traces: Traces,
        mut describe: impl FnMut(Label, Option<Frame>) -> F,
    ) -> (Tree<F>, Placed) {
        let (profile, options) = (self.profile, self.options);
        let (mut tree, mut known, mut placed) = (Tree::new(), FxHashMap::default(), vec![ROOT]);
        for &(parent, frame) in profile.stacks.nodes() {
            let (parent, function) =
                (placed[parent.0 as usize], profile.stacks.function(frame.function));
            if !options.frames.shows(function, frame.role) {
                placed.push(parent);
                continue;
            }
            if let Some(inlined) = self.native_lines.labels(frame) {
                placed.push(inlined.iter().fold(parent, |parent, label| {
                    let (frame, _) = tree.frames.insert_full(describe(label.clone(), Some(frame)));
                    tree.child(parent, frame)
                }));
                continue;
            }
            let (frame, runs_its_caller) = *known.entry(frame).or_insert_with(|| {
                let label =
                    Label::new(function, (options.by == By::Line).then_some(frame.position));
                let runs_its_caller = label.runs_its_caller();
                (tree.frames.insert_full(describe(label, Some(frame))).0, runs_its_caller)
            });
            let is_hidden = runs_its_caller && traces == Traces::Hidden && parent != ROOT;
            placed.push(if is_hidden { parent } else { tree.child(parent, frame) });
        }
        // Only native frames are ever hidden, so a stack with none left had no Lua code on it.
        let host = describe(Label::new(&Function::Marker(Marker::Host), None), None);
        let (host, _) = tree.frames.insert_full(host);
        let host = tree.child(ROOT, host);
        placed.iter_mut().filter(|node| **node == ROOT).for_each(|node| *node = host);
        (tree, Placed(placed))
    }

    /// The own weight of each node of `tree`.
    pub fn weights(&self, metric: Metric) -> Vec<Estimate> {
        self.tree.weights(self.profile, &self.placed, metric)
    }
}

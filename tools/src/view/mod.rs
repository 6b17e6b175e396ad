//! A profile's stacks as the user asked to see them: frames hidden, named and merged.

mod label;
mod paths;
mod tables;
mod tree;

pub use label::{Kind, Label};
pub use paths::{Path, Paths};
pub use tables::{FunctionRow, Site};
pub use tree::{Placed, ROOT, Rounding, Step, Traces, Tree};

use clap::{Args, ValueEnum};
use ljprof_core::analysis::{Estimate, Metric, Profile};
use ljprof_core::event::{Function, Role};

use crate::debug_files::{DebugFolders, NativeLines};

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
        (view.tree, view.placed) = Tree::of(&view, Traces::Shown, |label, _| label);
        view
    }

    /// The own weight of each node of `tree`.
    pub fn weights(&self, metric: Metric) -> Vec<Estimate> {
        self.tree.weights(self.profile, &self.placed, metric)
    }
}

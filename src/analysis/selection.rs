//! Which events go into a profile.

use std::ops::Range;

use crate::event::{Function, HeapKind, Text, VmId};
use crate::labels::Label;

pub type FramePattern<'a> = &'a dyn Fn(&Function) -> bool;
pub type LabelPattern<'a> = &'a dyn Fn(&[Label]) -> bool;

#[derive(Clone, Default)]
pub struct Selection<'a> {
    /// Since the start of the earliest file.
    pub from_nanos: Option<u64>,
    pub to_nanos: Option<u64>,
    /// The one that the memory metrics are of.
    pub heap: HeapKind,
    /// Empty for all.
    pub vms: Vec<VmId>,
    /// Keeps only the stacks that have such a frame.
    pub focus: Option<FramePattern<'a>>,
    /// Leaves out the stacks that have such a frame.
    pub ignore: Option<FramePattern<'a>>,
    /// Keeps only the events that have such labels.
    pub labels: Option<LabelPattern<'a>>,
    /// Each of these keys puts a `Function::Group` above the stacks, the first outermost.
    pub group_by: Vec<Text>,
    /// Whether a stack that has labels gets them as its root, above any group.
    pub keeps_labels: bool,
    /// Whether to fill `Profile::shares`, which takes memory for each VM that there ever was.
    pub by_vm: bool,
}

impl Selection<'_> {
    pub(super) fn times(&self) -> Range<u64> {
        self.from_nanos.unwrap_or(0)..self.to_nanos.unwrap_or(u64::MAX)
    }

    pub(super) fn has_vm(&self, vm: Option<VmId>) -> bool {
        self.vms.is_empty() || vm.is_some_and(|vm| self.vms.contains(&vm))
    }

    pub(super) fn is_everything(&self) -> bool {
        self.times() == (0..u64::MAX)
            && self.vms.is_empty()
            && self.focus.or(self.ignore).is_none()
            && self.labels.is_none()
    }
}

//! Numbers the sets of labels, and knows which are selected and what goes above their stacks.

use rustc_hash::FxHashMap;

use super::Selection;
use super::selection::LabelPattern;
use crate::event::{Function, Text};
use crate::labels::{self, Label, Labels};

/// The empty set is 0.
pub type SetId = u32;

pub struct Labelling<'a> {
    pub sets: Vec<Labels>,
    are_selected: Vec<bool>,
    ids: FxHashMap<Labels, SetId>,
    pattern: Option<LabelPattern<'a>>,
    group_by: Vec<Text>,
    keeps_labels: bool,
}

impl<'a> Labelling<'a> {
    pub fn new(selection: &Selection<'a>) -> Self {
        let (sets, are_selected, ids) = Default::default();
        let Selection { labels: pattern, group_by, keeps_labels, .. } = selection.clone();
        let mut labelling = Self { sets, are_selected, ids, pattern, group_by, keeps_labels };
        labelling.intern(&Labels::default());
        labelling
    }

    pub fn intern(&mut self, labels: &Labels) -> SetId {
        *self.ids.entry(labels.clone()).or_insert_with(|| {
            self.are_selected.push(self.pattern.is_none_or(|matches| matches(labels)));
            self.sets.push(labels.clone());
            self.sets.len() as SetId - 1
        })
    }

    pub fn is_selected(&self, set: SetId) -> bool {
        self.are_selected[set as usize]
    }

    /// The frames above a stack that has these labels, root first.
    pub fn roots(&self, set: SetId) -> Vec<Function> {
        let labels = &self.sets[set as usize];
        let group = |key: &Text| {
            let value = labels::value(labels, key).cloned().unwrap_or_else(|| labels::NONE.into());
            Function::Group(Label { key: key.clone(), value })
        };
        let all = (self.keeps_labels && set != 0).then(|| Function::Labels(labels.clone()));
        all.into_iter().chain(self.group_by.iter().map(group)).collect()
    }
}

//! Finds, for each function, where the compiler left its code to the interpreter with no abort.

use std::collections::BTreeMap;

use ljprof_core::analysis::Profile;
use ljprof_core::event::{Frame, Function};
use ljprof_core::jit::Barrier;
use rustc_hash::{FxHashMap, FxHashSet};

use super::definition::Definition;
use crate::view::Label;

/// How many times each place was met.
pub type Places = BTreeMap<Label, u64>;

#[derive(Default)]
pub struct Barriers {
    /// The place is the root trace's start for `MaxSide`, and the builtin for `Builtin`.
    by_function: FxHashMap<(Definition, Barrier), Places>,
    /// Indexed by `Barrier`.
    pub counts: [u64; Barrier::ALL.len()],
}

impl Barriers {
    pub fn new(profile: &Profile) -> Self {
        let (stacks, mut all) = (&profile.stacks, Self::default());
        let function = |frame: Frame| stacks.function(frame.function);
        for (known, &count) in &profile.trace_barriers {
            let Some(start) = stacks.frames(known.start).next() else { continue };
            let frames = || stacks.frames(known.stack);
            let lua = || frames().filter(|&frame| matches!(function(frame), Function::Lua { .. }));
            let (place, owners): (_, Vec<_>) = match known.barrier {
                Barrier::MaxSide => (start, lua().chain([start]).collect()),
                Barrier::TrySide => (lua().next().unwrap_or(start), lua().chain([start]).collect()),
                Barrier::Blacklisted | Barrier::SwitchedOff => (start, vec![start]),
                Barrier::Builtin => (frames().next().unwrap_or(start), lua().take(1).collect()),
            };
            let place = Label::new(function(place), Some(place.position));
            let owners = owners.into_iter().filter_map(|frame| Definition::of(function(frame)));
            for owner in owners.collect::<FxHashSet<_>>() {
                let places = all.by_function.entry((owner, known.barrier)).or_default();
                let sum = places.entry(place.clone()).or_default();
                *sum = sum.saturating_add(count);
            }
            let sum = &mut all.counts[known.barrier as usize];
            *sum = sum.saturating_add(count);
        }
        all
    }

    pub fn of(&self, function: &Definition, barrier: Barrier) -> Option<&Places> {
        self.by_function.get(&(function.clone(), barrier))
    }

    /// The place that was met most, and the count of all.
    pub fn main(&self, function: &Definition, barrier: Barrier) -> Option<(&Label, u64)> {
        let places = self.of(function, barrier)?;
        let (place, _) = places.iter().rev().max_by_key(|&(_, &count)| count)?;
        Some((place, places.values().fold(0, |sum, &count| count.saturating_add(sum))))
    }
}

//! A VM's trace aborts and barriers. Most come as it warms up, long before anyone records, so they
//! are kept.

use std::collections::BTreeMap;

use ljprof_core::event::{Frame, Role, StackId};
use ljprof_core::jit::Barrier;
use ljprof_core::luajit::trace::aborts::{Kind, Place, Setback};
use ljprof_core::stacks::Stacks;
use rustc_hash::FxHashMap;

/// With more different ones than this, the rarest are forgotten.
const MOST: usize = 1024;

/// Where the trace began, and where it was given up.
pub fn stacks_of(setback: &Setback, stacks: &mut Stacks) -> [StackId; 2] {
    let mut push = |parent, (function, position): &Place| {
        let function = stacks.intern_function(function);
        stacks.push(parent, Frame { function, position: *position, role: Role::Plain })
    };
    [push(StackId::EMPTY, &setback.start), setback.stack.iter().fold(StackId::EMPTY, push)]
}

/// Aborts and each kind of barrier are kept apart: a barrier comes once, and would count as rare.
#[derive(Default)]
pub struct History(BTreeMap<Option<Barrier>, FxHashMap<Setback, u32>>);

impl History {
    pub fn add(&mut self, setback: Setback) {
        let barrier = if let Kind::Barrier(barrier) = setback.kind { Some(barrier) } else { None };
        let known = self.0.entry(barrier).or_default();
        if known.len() >= MOST && !known.contains_key(&setback) {
            let mut all: Vec<_> = known.drain().collect();
            all.select_nth_unstable_by_key(MOST / 2, |&(_, count)| count);
            known.extend(all.drain(MOST / 2..));
        }
        let count = known.entry(setback).or_default();
        *count = count.saturating_add(1);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Setback, u32)> {
        self.0.values().flatten().map(|(setback, &count)| (setback, count))
    }
}

//! A VM's trace aborts. Most happen as it warms up, long before anyone records, so they are kept.

use ljprof_core::event::{Frame, Function, Role, StackId, Text};
use ljprof_core::luajit::trace::aborts::{Abort, Place};
use ljprof_core::stacks::Stacks;
use rustc_hash::FxHashMap;

/// With more kinds than this, the rarest are forgotten.
const KINDS: usize = 1024;

#[derive(PartialEq, Eq, Hash)]
pub struct Aborted {
    pub abort: Abort,
    pub builtin: Option<Text>,
}

impl Aborted {
    /// Where the trace began, and where it was given up.
    pub fn stacks(&self, stacks: &mut Stacks) -> [StackId; 2] {
        let mut push = |parent, (function, position): &Place| {
            let function = stacks.intern_function(function);
            stacks.push(parent, Frame { function, position: *position, role: Role::Plain })
        };
        let builtin = self.builtin.clone().zip(self.abort.builtin);
        let builtin =
            builtin.map(|(name, number)| (Function::Builtin { name, number: number.into() }, 0));
        [
            push(StackId::EMPTY, &self.abort.start),
            self.abort.stack.iter().chain(&builtin).fold(StackId::EMPTY, push),
        ]
    }
}

#[derive(Default)]
pub struct History(FxHashMap<Aborted, u32>);

impl History {
    pub fn add(&mut self, aborted: Aborted) {
        if self.0.len() >= KINDS {
            let mut counts: Vec<_> = self.0.values().copied().collect();
            let median = *counts.select_nth_unstable(KINDS / 2).1;
            self.0.retain(|_, count| *count > median);
        }
        let count = self.0.entry(aborted).or_default();
        *count = count.saturating_add(1);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Aborted, u32)> {
        self.0.iter().map(|(aborted, &count)| (aborted, count))
    }
}

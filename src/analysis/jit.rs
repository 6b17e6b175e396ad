//! Sums what the files say of JIT compilers. Each file repeats what its VMs did before it.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::event::VmId;
use crate::jit::{Counts, Limits, Settings};

/// What is known of one VM's compiler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compiler {
    /// Since the VM started.
    pub total: Counts,
    /// The part of that within the selected time of the files.
    pub recorded: Counts,
    /// The last that were seen.
    pub limits: Limits,
    /// Whether it was seen switched off within the selected time.
    pub was_off: bool,
}

impl Compiler {
    /// `is_earlier` for totals that date from before their file.
    pub(super) fn update(
        &mut self,
        status: (Counts, Settings),
        is_selected: bool,
        is_earlier: bool,
    ) {
        let (counts, settings) = status;
        if is_selected && !is_earlier {
            let new = counts.combine(self.total, u64::saturating_sub);
            self.recorded = self.recorded.combine(new, u64::saturating_add);
        }
        self.total = self.total.combine(counts, u64::max);
        self.limits = settings.limits;
        self.was_off = !settings.is_on || (is_selected && self.was_off);
    }
}

/// Counts that a process's files repeat. For each VM, the most that any one file has is right.
pub(super) struct Repeated<K> {
    in_file: FxHashMap<(VmId, K), u64>,
    in_process: FxHashMap<(VmId, K), u64>,
}

impl<K: Eq + Hash> Repeated<K> {
    pub fn new() -> Self {
        Self { in_file: FxHashMap::default(), in_process: FxHashMap::default() }
    }

    pub fn len(&self) -> usize {
        self.in_file.len() + self.in_process.len()
    }

    pub fn add(&mut self, vm: VmId, key: K, count: u32) {
        let total = self.in_file.entry((vm, key)).or_default();
        *total = total.saturating_add(count.into());
    }

    pub fn end_file(&mut self) {
        for (key, count) in self.in_file.drain() {
            let most = self.in_process.entry(key).or_default();
            *most = count.max(*most);
        }
    }

    pub fn end_process(&mut self, totals: &mut FxHashMap<K, u64>) {
        for ((_, key), count) in self.in_process.drain() {
            let total = totals.entry(key).or_default();
            *total = total.saturating_add(count);
        }
    }
}

//! The labels that a program has given to one VM's coroutines.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::tasks::Task;

const FIRST_PRUNING: usize = 1024;

static ARE_IN_USE: AtomicBool = AtomicBool::new(false);

/// Until a program first sets a label, nothing looks for one.
#[inline(always)]
pub fn are_labelled() -> bool {
    ARE_IN_USE.load(Relaxed)
}

pub fn expect_labels() {
    ARE_IN_USE.store(true, Relaxed);
}

#[derive(Default)]
pub struct Coroutines {
    by_address: FxHashMap<u64, OwnLabels>,
    last_serial: u64,
    /// How many the last pruning has left.
    kept: usize,
    /// Room for labels that are being changed.
    pub draft: Vec<u8>,
}

#[derive(Default)]
pub struct OwnLabels {
    pub packed: Vec<u8>,
    /// No other in the VM has it.
    pub serial: u64,
    /// That of the request for which they were set, or 0.
    request: u64,
}

impl Coroutines {
    /// A coroutine that goes on to serve another request leaves them behind. Signal-safe.
    pub fn get(&self, coroutine: u64, task: Option<&Task>) -> Option<&OwnLabels> {
        let request = task.map_or(0, Task::serial);
        let holds = |own: &&OwnLabels| request == 0 || [0, request].contains(&own.request);
        self.by_address.get(&coroutine).filter(holds)
    }

    pub fn set(&mut self, coroutine: u64, packed: &[u8], task: Option<&Task>) {
        self.last_serial += 1;
        let own = self.by_address.entry(coroutine).or_default();
        (own.serial, own.request) = (self.last_serial, task.map_or(0, Task::serial));
        packed.clone_into(&mut own.packed);
    }

    pub fn remove(&mut self, coroutine: u64) {
        self.by_address.remove(&coroutine);
    }

    pub fn is_worth_pruning(&self) -> bool {
        self.by_address.len() > FIRST_PRUNING + 2 * self.kept
    }

    pub fn prune(&mut self, may_be_alive: impl Fn(u64) -> bool) {
        self.by_address.retain(|&coroutine, _| may_be_alive(coroutine));
        self.kept = self.by_address.len();
    }
}

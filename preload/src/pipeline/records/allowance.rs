//! Bounds the rate at which one ring brings stacks that the pipeline has not seen. Each such frame
//! costs the host, the pipeline, the disk and the report, and a program can have no end of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::sys::clock;

/// The new frames that can be saved up, and that a ring starts with.
const MOST_SAVED: i64 = 500_000;
const NANOS_A_FRAME: u64 = clock::SECOND / 20_000;
/// Folded stacks bring new frames too. Past this debt, they are folded further.
const DEEP_DEBT: i64 = -100_000;
/// So that whole stacks come back soon after the flood has ended.
const MOST_DEBT: i64 = DEEP_DEBT - 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    InCredit,
    InDebt,
    DeepInDebt,
}

/// The writer's side. Signal-safe. It cannot tell which frames are new, so it pays for all, and
/// the reader then puts the balance right.
pub struct Allowance(Arc<AtomicI64>);

/// The reader's side.
pub struct Ledger {
    shown: Arc<AtomicI64>,
    balance: i64,
    paid_until: u64,
}

pub fn new() -> (Allowance, Ledger) {
    let shown = Arc::new(AtomicI64::new(MOST_SAVED));
    (Allowance(shown.clone()), Ledger { shown, balance: MOST_SAVED, paid_until: clock::now() })
}

impl Allowance {
    #[inline]
    pub fn standing(&self) -> Standing {
        match self.0.load(Relaxed) {
            1.. => Standing::InCredit,
            DEEP_DEBT.. => Standing::InDebt,
            _ => Standing::DeepInDebt,
        }
    }

    #[inline]
    pub fn spend(&self, frames: usize) {
        self.0.fetch_sub(frames as i64, Relaxed);
    }
}

impl Ledger {
    pub fn settle(&mut self, new_frames: usize) {
        // Most rings are quiet, and each is looked at in every turn.
        if new_frames == 0 && self.balance == MOST_SAVED && self.shown.load(Relaxed) == MOST_SAVED {
            return;
        }
        let earned = clock::now().saturating_sub(self.paid_until) / NANOS_A_FRAME;
        self.paid_until += earned * NANOS_A_FRAME;
        let saved = (self.balance + earned as i64).min(MOST_SAVED);
        self.balance = (saved - new_frames as i64).max(MOST_DEBT);
        self.shown.store(self.balance, Relaxed);
    }
}

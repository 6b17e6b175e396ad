//! Adds up the CPU time that samples take on the host's threads, while a budget needs to know.
//! Signal-safe.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ljprof_core::event::Timer;

use super::handle::PIPELINE;
use super::source::Costs;
use crate::sys::clock;

/// Counts until it is dropped, by the thread's CPU clock, which stands while it is preempted.
pub struct Stopwatch {
    total: &'static AtomicU64,
    started: u64,
}

impl Stopwatch {
    pub fn for_tick(timer: Timer) -> Option<Self> {
        let costs = wanted()?;
        costs.signals.fetch_add(1, Relaxed);
        costs.interrupts.fetch_add((timer == Timer::Perf).into(), Relaxed);
        Some(Self { total: &costs.handler_nanos, started: clock::own_cpu() })
    }

    #[inline]
    pub fn for_allocation() -> Option<Self> {
        Some(Self { total: &wanted()?.allocator_nanos, started: clock::own_cpu() })
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        self.total.fetch_add(clock::own_cpu().saturating_sub(self.started), Relaxed);
    }
}

#[inline]
fn wanted() -> Option<&'static Costs> {
    Some(&PIPELINE.get()?.costs).filter(|costs| costs.are_wanted.load(Relaxed))
}

//! Adds up the CPU time that samples take on the host's threads, while a budget needs to know.
//! Signal-safe.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ljprof_core::event::Timer;

use super::handle::PIPELINE;
use super::source::Costs;
use crate::sys::clock;

/// A thread's CPU clock can cost as much to read as an allocation does to sample, so those go by
/// the wall clock. One that takes longer than this was preempted, or else the next few will be as
/// long, and they get the CPU clock.
const LONGEST_ON_THE_WALL: u64 = 100_000;
const DOUBTS: u64 = 16;

/// Counts until it is dropped.
pub struct Stopwatch {
    costs: &'static Costs,
    total: &'static AtomicU64,
    is_by_wall: bool,
    started: u64,
}

impl Stopwatch {
    pub fn for_tick(timer: Timer) -> Option<Self> {
        let costs = wanted()?;
        costs.signals.fetch_add(1, Relaxed);
        costs.interrupts.fetch_add((timer == Timer::Perf).into(), Relaxed);
        Some(Self::start(costs, &costs.handler_nanos, false))
    }

    #[inline]
    pub fn for_allocation() -> Option<Self> {
        let costs = wanted()?;
        let doubts = costs.doubts.fetch_update(Relaxed, Relaxed, |doubts| doubts.checked_sub(1));
        Some(Self::start(costs, &costs.allocator_nanos, doubts.is_err()))
    }

    fn start(costs: &'static Costs, total: &'static AtomicU64, is_by_wall: bool) -> Self {
        Self { costs, total, is_by_wall, started: read(is_by_wall) }
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let nanos = read(self.is_by_wall).saturating_sub(self.started);
        self.total.fetch_add(
            if self.is_by_wall { nanos.min(LONGEST_ON_THE_WALL) } else { nanos },
            Relaxed,
        );
        if nanos > LONGEST_ON_THE_WALL && std::ptr::eq(self.total, &self.costs.allocator_nanos) {
            self.costs.doubts.store(DOUBTS, Relaxed);
        }
    }
}

fn read(is_by_wall: bool) -> u64 {
    if is_by_wall { clock::now() } else { clock::own_cpu() }
}

#[inline]
fn wanted() -> Option<&'static Costs> {
    Some(&PIPELINE.get()?.costs).filter(|costs| costs.are_wanted.load(Relaxed))
}

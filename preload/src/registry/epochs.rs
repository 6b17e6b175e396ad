//! Tells when an address may have come to mean other code, so that what is cached by address is
//! stale. A load counts only against those who have seen its VM. Signal-safe.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arrayvec::ArrayVec;
use ljprof_core::luajit::walk::VmSlot;

/// VMs whose slots are this far apart count as one.
const COUNTERS: usize = 4096;
/// Whoever has seen more takes every change for its own.
const MOST_WATCHED: usize = 8;

/// Counts every change below, after it.
static OF_ANY: AtomicU64 = AtomicU64::new(1);
static OF_PROCESS: AtomicU64 = AtomicU64::new(1);
static OF_VM: [AtomicU64; COUNTERS] = [const { AtomicU64::new(0) }; _];
/// Set for a LuaJIT that can load code behind our back. Nothing can then be cached.
static MISSES_LOADS: AtomicBool = AtomicBool::new(false);

fn of_vm(slot: VmSlot) -> &'static AtomicU64 {
    &OF_VM[usize::from(slot) % COUNTERS]
}

/// As when a library has come or gone.
pub fn invalidate_all() {
    OF_PROCESS.fetch_add(1, Relaxed);
    OF_ANY.fetch_add(1, Release);
}

pub fn code_changed(slot: VmSlot) {
    of_vm(slot).fetch_add(1, Relaxed);
    OF_ANY.fetch_add(1, Release);
}

pub fn expect_hidden_loads() {
    MISSES_LOADS.store(true, Relaxed);
}

/// The counts as they were when one cache was filled. A new one is stale.
#[derive(Default)]
pub struct Watch {
    any: u64,
    process: u64,
    vms: ArrayVec<(VmSlot, u64), MOST_WATCHED>,
    has_seen_more: bool,
}

impl Watch {
    /// For a cache that has just been emptied.
    pub fn restart(&mut self) {
        let any = OF_ANY.load(Acquire);
        *self = Self { any, process: OF_PROCESS.load(Relaxed), ..Self::default() };
    }

    /// To be called before anything of that VM's is cached.
    #[inline]
    pub fn include(&mut self, slot: VmSlot) {
        if !self.vms.iter().any(|&(watched, _)| watched == slot) {
            self.has_seen_more |= self.vms.try_push((slot, of_vm(slot).load(Acquire))).is_err();
        }
    }

    #[inline(always)]
    pub fn is_stale(&mut self) -> bool {
        MISSES_LOADS.load(Relaxed) || self.any != OF_ANY.load(Relaxed) && self.is_concerned()
    }

    #[cold]
    fn is_concerned(&mut self) -> bool {
        self.any = OF_ANY.load(Acquire);
        self.has_seen_more
            || self.process != OF_PROCESS.load(Relaxed)
            || self.vms.iter().any(|&(slot, count)| of_vm(slot).load(Relaxed) != count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_concerns_only_those_who_have_seen_its_vm() {
        let watching = |slots: std::ops::Range<VmSlot>| {
            let mut watch = Watch::default();
            assert!(watch.is_stale());
            watch.restart();
            slots.for_each(|slot| watch.include(slot));
            watch
        };
        let mut watches = [100..101, 101..103, 200..220].map(watching);
        assert_eq!(watches.each_mut().map(Watch::is_stale), [false; 3]);
        code_changed(102);
        assert_eq!(watches.each_mut().map(Watch::is_stale), [false, true, true]);
        invalidate_all();
        assert!(watches[0].is_stale());
    }
}

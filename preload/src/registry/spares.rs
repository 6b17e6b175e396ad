//! Values that one thread leaves for another. It has no lock, so a fork or a signal can come at
//! any time.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Each slot is null, or a box. A value must not be tied to the thread that left it.
pub struct Spares<T, const SLOTS: usize = 1024>([AtomicPtr<T>; SLOTS]);

impl<T, const SLOTS: usize> Default for Spares<T, SLOTS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const SLOTS: usize> Spares<T, SLOTS> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(null_mut()) }; SLOTS])
    }

    pub fn take(&self) -> Option<Box<T>> {
        let spare = self.full().map(|slot| slot.swap(null_mut(), Acquire)).find(|it| !it.is_null());
        // SAFETY: `keep` leaked this box, and the swap has made it ours alone.
        spare.map(|spare| unsafe { Box::from_raw(spare) })
    }

    /// Drops it if `most` are kept already.
    pub fn keep(&self, spare: Box<T>, most: usize) {
        let spare = Box::into_raw(spare);
        let fill = |slot: &AtomicPtr<T>| slot.compare_exchange(null_mut(), spare, Release, Relaxed);
        if !self.0.iter().take(most).any(|slot| fill(slot).is_ok()) {
            // SAFETY: it is in no slot, so it is still ours.
            drop(unsafe { Box::from_raw(spare) });
        }
    }

    /// Leaks them all.
    pub fn abandon(&self) {
        self.full().for_each(|slot| slot.store(null_mut(), Relaxed));
    }

    fn full(&self) -> impl Iterator<Item = &AtomicPtr<T>> {
        self.0.iter().filter(|slot| !slot.load(Relaxed).is_null())
    }
}

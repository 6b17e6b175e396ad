//! A hash table from addresses to slots, which takes no lock. Signal-safe.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU16, AtomicUsize};

use ljprof_core::luajit::walk::VmSlot;

const BITS: u32 = 14;

/// It holds no addresses, so whoever looks one up checks each slot that it is given.
pub struct SlotIndex {
    /// The most places that any entry has had to try.
    reach: AtomicUsize,
    /// Each is a slot plus 1, or 0.
    places: [AtomicU16; 1 << BITS],
}

impl SlotIndex {
    pub const fn new() -> Self {
        Self { reach: AtomicUsize::new(0), places: [const { AtomicU16::new(0) }; _] }
    }

    #[inline]
    fn places(&self, address: u64) -> impl Iterator<Item = &AtomicU16> {
        let first = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BITS)) as usize;
        (first..first + self.places.len()).map(|index| &self.places[index % self.places.len()])
    }

    pub fn insert(&self, address: u64, slot: VmSlot) {
        let claim =
            |place: &AtomicU16| place.compare_exchange(0, slot + 1, SeqCst, Relaxed).is_ok();
        let passed = self.places(address).position(claim).unwrap_or(0);
        self.reach.fetch_max(passed + 1, SeqCst);
    }

    pub fn remove(&self, address: u64, slot: VmSlot) {
        let place = self.places(address).find(|place| place.load(Relaxed) == slot + 1);
        place.inspect(|place| place.store(0, SeqCst));
    }

    #[inline]
    pub fn candidates(&self, address: u64) -> impl Iterator<Item = VmSlot> {
        let near = self.places(address).take(self.reach.load(Acquire));
        near.filter_map(|place| place.load(Acquire).checked_sub(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_thousands_is_among_a_few_candidates_as_others_come_and_go() {
        let (index, mut random) = (SlotIndex::new(), fastrand::Rng::with_seed(1));
        let mut addresses = [0; 4096];
        for slot in (0..4096).cycle().take(40_000) {
            let address = &mut addresses[usize::from(slot)];
            if *address != 0 {
                assert!(index.candidates(*address).any(|found| found == slot));
                assert!(index.candidates(*address).count() < 32);
                index.remove(*address, slot);
                assert!(index.candidates(*address).all(|found| found != slot));
            }
            *address = random.u64(1..1 << 35) << 12 | 0x3f0;
            index.insert(*address, slot);
        }
    }
}

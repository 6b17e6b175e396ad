//! The sampled blocks that are still live, behind a filter that clears most frees in one load.

use rustc_hash::FxHashSet;

const SMALLEST_FILTER: usize = 1 << 14;
/// Filling a larger one would stop the host for too long.
const LARGEST_FILTER: usize = 1 << 20;
/// The filter grows so that at most one counter in this many is in use.
const SPARSENESS: usize = 16;
/// A set that grows stops the host while it moves its entries, so each is kept small.
const SHARDS: usize = 64;

/// Neighbours share a cache line, since a sweep frees them together.
#[inline(always)]
pub fn index(address: u64, mask: usize) -> usize {
    (address >> 4) as usize & mask
}

pub struct Tracked {
    /// How many blocks have each index. A counter that fills up stays full.
    filter: Vec<u8>,
    shards: [FxHashSet<u64>; SHARDS],
    count: usize,
}

impl Default for Tracked {
    fn default() -> Self {
        Self {
            filter: vec![0; SMALLEST_FILTER],
            shards: std::array::from_fn(|_| FxHashSet::default()),
            count: 0,
        }
    }
}

impl Tracked {
    /// Its length is a power of two.
    #[inline]
    pub fn filter(&self) -> &[u8] {
        &self.filter
    }

    #[inline(always)]
    pub fn may_hold(&self, address: u64) -> bool {
        let counter = || self.filter.get(index(address, self.filter.len().wrapping_sub(1)));
        self.count != 0 && address != 0 && counter() != Some(&0)
    }

    fn shard(&mut self, address: u64) -> &mut FxHashSet<u64> {
        &mut self.shards[(address >> 12) as usize % SHARDS]
    }

    pub fn insert(&mut self, address: u64) {
        if !self.shard(address).insert(address) {
            return;
        }
        self.count += 1;
        if self.count * SPARSENESS > self.filter.len() && self.filter.len() < LARGEST_FILTER {
            self.filter = vec![0; self.filter.len() * 4];
            self.shards.iter().flatten().for_each(|&address| mark(&mut self.filter, address));
        } else {
            mark(&mut self.filter, address);
        }
    }

    /// Whether it was there.
    #[inline]
    pub fn remove(&mut self, address: u64) -> bool {
        let index = index(address, self.filter.len() - 1);
        let removed = self.filter[index] != 0 && self.shard(address).remove(&address);
        if removed {
            self.count -= 1;
            self.filter[index] -= u8::from(self.filter[index] != u8::MAX);
        }
        removed
    }
}

fn mark(filter: &mut [u8], address: u64) {
    let counter = &mut filter[index(address, filter.len() - 1)];
    *counter = counter.saturating_add(1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_never_hides_a_live_block() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tracked = Tracked::default();
        // Half of them share one counter, which fills up.
        let addresses: FxHashSet<u64> = (0..10_000)
            .map(|n| if n % 2 == 0 { n << 32 } else { random.u64(..1 << 40) << 4 })
            .collect();
        addresses.iter().for_each(|&address| tracked.insert(address));
        for &address in &addresses {
            assert_ne!(tracked.filter()[index(address, tracked.filter().len() - 1)], 0);
            assert!(tracked.remove(address));
            assert!(!tracked.remove(address));
        }
        assert_eq!(tracked.filter().iter().filter(|&&counter| counter != 0).count(), 1);
    }
}

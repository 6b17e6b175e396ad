//! The sampled blocks that are still live, behind a filter that clears most frees in one load.

use rustc_hash::{FxHashMap, FxHashSet};

/// In cells.
const SMALLEST_FILTER: usize = 1 << 16;
/// Filling a larger one would stop the host for too long.
const LARGEST_FILTER: usize = 1 << 20;
/// The filter grows so that at most one cell in this many is in use.
const SPARSENESS: usize = 32;
/// A set that grows stops the host while it moves its entries, so each is kept small.
const SHARDS: usize = 64;

/// Neighbours share a cache line, since a sweep frees them together.
#[inline(always)]
fn cell(address: u64) -> usize {
    (address >> 4) as usize
}

/// The word of the filter that has an address's cell, before it is masked, and the bit in that.
#[inline(always)]
pub fn word_and_bit(address: u64) -> (usize, u64) {
    (cell(address) / 64, 1 << (cell(address) % 64))
}

pub struct Tracked {
    filter: Filter,
    shards: [FxHashSet<u64>; SHARDS],
    count: usize,
}

struct Filter {
    /// Which cells have a block. Each free reads one, so they must take little of the host's cache.
    bits: Vec<u64>,
    /// How many each has. A counter that fills up stays full.
    counters: Counters,
}

enum Counters {
    /// By cell, without the zeros. Most VMs have few sampled blocks.
    Few(FxHashMap<u32, u8>),
    Many(Vec<u8>),
}

impl Default for Tracked {
    fn default() -> Self {
        Self {
            filter: Filter::new(SMALLEST_FILTER),
            shards: std::array::from_fn(|_| FxHashSet::default()),
            count: 0,
        }
    }
}

impl Tracked {
    /// Its length is a power of two.
    #[inline]
    pub fn filter(&self) -> &[u64] {
        &self.filter.bits
    }

    #[inline(always)]
    pub fn may_hold(&self, address: u64) -> bool {
        let (bits, (word, bit)) = (&self.filter.bits, word_and_bit(address));
        let word = || bits.get(word & bits.len().wrapping_sub(1));
        self.count != 0 && address != 0 && word().is_some_and(|word| word & bit != 0)
    }

    fn shard(&mut self, address: u64) -> &mut FxHashSet<u64> {
        &mut self.shards[(address >> 12) as usize % SHARDS]
    }

    pub fn insert(&mut self, address: u64) {
        if !self.shard(address).insert(address) {
            return;
        }
        self.count += 1;
        let cells = self.filter.cells();
        if self.count * SPARSENESS > cells && cells < LARGEST_FILTER {
            self.filter = Filter::new(cells * 4);
            self.shards.iter().flatten().for_each(|&address| self.filter.count(address, 1));
        } else {
            self.filter.count(address, 1);
        }
    }

    /// Whether it was there.
    #[inline]
    pub fn remove(&mut self, address: u64) -> bool {
        let removed = self.may_hold(address) && self.shard(address).remove(&address);
        if removed {
            self.count -= 1;
            self.filter.count(address, -1);
        }
        removed
    }
}

impl Filter {
    fn new(cells: usize) -> Self {
        let counters = match cells {
            SMALLEST_FILTER => Counters::Few(FxHashMap::default()),
            _ => Counters::Many(vec![0; cells]),
        };
        Self { bits: vec![0; cells / 64], counters }
    }

    fn cells(&self) -> usize {
        self.bits.len() * 64
    }

    fn count(&mut self, address: u64, change: i8) {
        let cell = cell(address) & (self.cells() - 1);
        let counter = match &mut self.counters {
            Counters::Few(counters) => counters.entry(cell as u32).or_default(),
            Counters::Many(counters) => &mut counters[cell],
        };
        if *counter != u8::MAX {
            *counter = counter.saturating_add_signed(change);
        }
        let (word, bit) = (&mut self.bits[cell / 64], word_and_bit(address).1);
        *word = if *counter == 0 { *word & !bit } else { *word | bit };
        if let (0, Counters::Few(counters)) = (*counter, &mut self.counters) {
            counters.remove(&(cell as u32));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_never_hides_a_live_block() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tracked = Tracked::default();
        // Half of them share one counter, which fills up.
        let addresses: FxHashSet<u64> = (1..10_000)
            .map(|n| if n % 2 == 0 { n << 32 } else { random.u64(..1 << 40) << 4 })
            .collect();
        addresses.iter().for_each(|&address| tracked.insert(address));
        for &address in &addresses {
            assert!(tracked.may_hold(address));
            assert!(tracked.remove(address));
            assert!(!tracked.remove(address));
        }
        assert_eq!(tracked.filter().iter().map(|word| word.count_ones()).sum::<u32>(), 1);
    }
}

//! The sampled blocks that are still live, behind a filter that clears most frees in one load.

use rustc_hash::{FxHashMap, FxHashSet};

/// In cells.
const SMALLEST_FILTER: usize = 1 << 16;
/// A larger one would take too much of the host's cache.
const LARGEST_FILTER: usize = 1 << 22;
/// The filter grows so that at most one cell in this many is in use: a free that it stops for
/// nothing costs as much as dozens that it lets pass.
const SPARSENESS: usize = 512;
/// A set that grows stops the host while it moves its entries, so each is kept small.
const SHARDS: usize = 64;

/// Neighbours share a cache line, since a sweep frees them together. The stub knows this layout.
#[inline(always)]
fn cell(address: u64) -> usize {
    (address >> 4) as usize
}

pub struct Tracked {
    /// A bit for each cell that has a block.
    filter: Vec<u64>,
    shards: [Shard; SHARDS],
    count: usize,
}

#[derive(Default)]
struct Shard {
    blocks: FxHashSet<u64>,
    /// For the few cells that have more than one block, how many more.
    crowded: FxHashMap<u32, u32>,
}

/// The blocks of one cell are all in one shard.
#[inline(always)]
fn shard(address: u64) -> usize {
    cell(address) / (SMALLEST_FILTER / SHARDS) % SHARDS
}

/// An address's cell in a filter, and the word and the bit of that.
#[inline(always)]
fn place(filter: &[u64], address: u64) -> (u32, usize, u64) {
    let cell = cell(address) & (filter.len() * 64).wrapping_sub(1);
    (cell as u32, cell / 64, 1 << (cell % 64))
}

fn mark(filter: &mut [u64], crowded: &mut FxHashMap<u32, u32>, address: u64) {
    let (cell, word, bit) = place(filter, address);
    if filter[word] & bit != 0 {
        *crowded.entry(cell).or_default() += 1;
    }
    filter[word] |= bit;
}

impl Default for Tracked {
    fn default() -> Self {
        Self {
            filter: vec![0; SMALLEST_FILTER / 64],
            shards: std::array::from_fn(|_| Shard::default()),
            count: 0,
        }
    }
}

impl Tracked {
    /// Its length is a power of two.
    #[inline]
    pub fn filter(&self) -> &[u64] {
        &self.filter
    }

    #[inline(always)]
    pub fn may_hold(&self, address: u64) -> bool {
        self.count != 0 && address != 0 && {
            let (_, word, bit) = place(&self.filter, address);
            self.filter.get(word).is_some_and(|word| word & bit != 0)
        }
    }

    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        self.may_hold(address) && self.shards[shard(address)].blocks.contains(&address)
    }

    pub fn insert(&mut self, address: u64) {
        let Shard { blocks, crowded } = &mut self.shards[shard(address)];
        if !blocks.insert(address) {
            return;
        }
        self.count += 1;
        mark(&mut self.filter, crowded, address);
        let cells = self.filter.len() * 64;
        if self.count * SPARSENESS > cells && cells < LARGEST_FILTER {
            self.filter = vec![0; self.filter.len() * 4];
            for Shard { blocks, crowded } in &mut self.shards {
                crowded.clear();
                blocks.iter().for_each(|&address| mark(&mut self.filter, crowded, address));
            }
        }
    }

    /// Whether it was there.
    #[inline]
    pub fn remove(&mut self, address: u64) -> bool {
        if !self.may_hold(address) || !self.shards[shard(address)].blocks.remove(&address) {
            return false;
        }
        self.count -= 1;
        let (cell, word, bit) = place(&self.filter, address);
        let crowded = &mut self.shards[shard(address)].crowded;
        match crowded.get_mut(&cell) {
            None => self.filter[word] &= !bit,
            Some(1) => _ = crowded.remove(&cell),
            Some(more) => *more -= 1,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_never_hides_a_live_block() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tracked = Tracked::default();
        // Half of them share one cell.
        let addresses: FxHashSet<u64> = (1..10_000)
            .map(|n| if n % 2 == 0 { n << 32 } else { random.u64(..1 << 40) << 4 })
            .collect();
        addresses.iter().for_each(|&address| tracked.insert(address));
        for &address in &addresses {
            assert!(tracked.may_hold(address));
            assert!(tracked.remove(address));
            assert!(!tracked.remove(address));
        }
        assert_eq!(tracked.filter().iter().map(|word| word.count_ones()).sum::<u32>(), 0);
    }
}

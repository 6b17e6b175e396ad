//! Numbers objects in order of address, at a bit for each place that one could have.

use rustc_hash::FxHashMap;

const REGION_BITS: u32 = 18;
const WORDS: usize = 1 << (REGION_BITS - 3 - 6);

/// For each 64 places, which are taken, and how many objects come before them.
type Region = [(u64, u32); WORDS];

#[derive(Default)]
pub struct Index {
    regions: FxHashMap<u64, Box<Region>>,
    pub count: u32,
}

#[inline(always)]
fn split(address: u64) -> (u64, usize, u64) {
    (address >> REGION_BITS, (address >> 9) as usize % WORDS, 1 << ((address >> 3) % 64))
}

impl Index {
    /// `None` for what cannot be another object, as when a list leads in a circle.
    #[inline]
    pub fn insert(&mut self, address: u64) -> Option<()> {
        let (region, word, bit) = split(address);
        let (taken, _) =
            &mut self.regions.entry(region).or_insert_with(|| Box::new([(0, 0); WORDS]))[word];
        (*taken & bit == 0 && address.is_multiple_of(8)).then(|| *taken |= bit)?;
        self.count = self.count.checked_add(1).filter(|&count| count < u32::MAX - 1)?;
        Some(())
    }

    /// Follows the last `insert`.
    pub fn seal(&mut self) {
        let mut regions: Vec<_> = self.regions.iter_mut().collect();
        regions.sort_unstable_by_key(|(number, _)| **number);
        let mut count = 0;
        for (taken, before) in regions.into_iter().flat_map(|(_, region)| region.iter_mut()) {
            (*before, count) = (count, count + taken.count_ones());
        }
    }

    #[inline]
    pub fn number_of(&self, address: u64) -> Option<u32> {
        let (region, word, bit) = split(address);
        let (taken, before) = self.regions.get(&region)?[word];
        (taken & bit != 0 && address.is_multiple_of(8))
            .then(|| before + (taken & (bit - 1)).count_ones())
    }

    /// In order of number.
    pub fn each(&self, mut visit: impl FnMut(u64)) {
        let mut regions: Vec<_> = self.regions.iter().collect();
        regions.sort_unstable_by_key(|(number, _)| **number);
        for (number, region) in regions {
            for (word, &(mut taken, _)) in region.iter().enumerate() {
                while taken != 0 {
                    visit(
                        number << REGION_BITS
                            | (word as u64) << 9
                            | u64::from(taken.trailing_zeros()) << 3,
                    );
                    taken &= taken - 1;
                }
            }
        }
    }
}

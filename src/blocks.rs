//! A map from the addresses of live blocks, fast when neighbours come and go together, as they do
//! in an allocator and in a sweep.

use rustc_hash::FxHashMap;

const PAGE_BITS: u32 = 12;
/// The usual allocators put no two blocks closer than this.
const CELL_BITS: u32 = 5;
const CELLS: usize = 1 << (PAGE_BITS - CELL_BITS);
/// Past this many pages, each must hold a few blocks on average, which bounds the memory that
/// scattered blocks can take.
const FREE_PAGES: usize = 128;
const BLOCKS_A_PAGE: usize = 8;
const EMPTY: u8 = u8::MAX;
const NO_PAGE: (u64, usize) = (u64::MAX, 0);

pub struct BlockMap<T> {
    pages: Vec<Page<T>>,
    by_number: FxHashMap<u64, usize>,
    unused: Vec<usize>,
    /// The last page to gain a block and the last to lose one, by number and index.
    recent: [(u64, usize); 2],
    paged: usize,
    /// Blocks that share a cell, or whose page would be too empty.
    strays: FxHashMap<u64, T>,
}

struct Page<T> {
    used: u8,
    /// Where in its cell each block starts.
    starts: [u8; CELLS],
    values: Box<[T; CELLS]>,
}

impl<T> Default for BlockMap<T> {
    fn default() -> Self {
        let (pages, by_number, unused, strays) = Default::default();
        Self { pages, by_number, unused, recent: [NO_PAGE; 2], paged: 0, strays }
    }
}

#[inline(always)]
fn split(address: u64) -> (u64, usize, u8) {
    (
        address >> PAGE_BITS,
        (address >> CELL_BITS) as usize % CELLS,
        address as u8 % (1 << CELL_BITS),
    )
}

impl<T: Copy> BlockMap<T> {
    /// Gives the value that the address had.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, value: T) -> Option<T> {
        let (number, cell, start) = split(address);
        let Some(index) = self.find(number, 0).or_else(|| self.add_page(number, value)) else {
            return self.strays.insert(address, value);
        };
        let page = &mut self.pages[index];
        if page.starts[cell] == start {
            return Some(std::mem::replace(&mut page.values[cell], value));
        }
        if page.starts[cell] != EMPTY {
            return self.strays.insert(address, value);
        }
        (page.starts[cell], page.values[cell]) = (start, value);
        page.used += 1;
        self.paged += 1;
        self.remove_stray(address)
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<T> {
        let (number, cell, start) = split(address);
        let Some(index) =
            self.find(number, 1).filter(|&index| self.pages[index].starts[cell] == start)
        else {
            return self.remove_stray(address);
        };
        let page = &mut self.pages[index];
        let value = page.values[cell];
        page.starts[cell] = EMPTY;
        page.used -= 1;
        self.paged -= 1;
        if page.used == 0 {
            self.by_number.remove(&number);
            self.unused.push(index);
            self.recent = [NO_PAGE; 2];
        }
        Some(value)
    }

    #[inline(always)]
    fn remove_stray(&mut self, address: u64) -> Option<T> {
        if self.strays.is_empty() { None } else { self.strays.remove(&address) }
    }

    #[inline(always)]
    fn find(&mut self, number: u64, which: usize) -> Option<usize> {
        if self.recent[which].0 != number {
            self.recent[which] = (number, *self.by_number.get(&number)?);
        }
        Some(self.recent[which].1)
    }

    #[cold]
    fn add_page(&mut self, number: u64, filler: T) -> Option<usize> {
        let index = self.unused.pop().or_else(|| {
            (self.pages.len() < FREE_PAGES + self.paged / BLOCKS_A_PAGE).then(|| {
                self.pages.push(Page {
                    used: 0,
                    starts: [EMPTY; CELLS],
                    values: Box::new([filler; CELLS]),
                });
                self.pages.len() - 1
            })
        })?;
        self.by_number.insert(number, index);
        Some(index)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.pages.len() * (size_of::<Page<T>>() + size_of::<[T; CELLS]>())
            + self.strays.capacity() * size_of::<(u64, T)>()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, T)> {
        let paged = self.by_number.iter().flat_map(|(&number, &index)| {
            let page = &self.pages[index];
            (0..CELLS).filter(|&cell| page.starts[cell] != EMPTY).map(move |cell| {
                (
                    number << PAGE_BITS | (cell as u64) << CELL_BITS | u64::from(page.starts[cell]),
                    page.values[cell],
                )
            })
        });
        paged.chain(self.strays.iter().map(|(&address, &value)| (address, value)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let cells =
            self.pages.iter_mut().flat_map(|page| page.starts.iter().zip(page.values.iter_mut()));
        cells
            .filter(|(start, _)| **start != EMPTY)
            .map(|(_, value)| value)
            .chain(self.strays.values_mut())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn it_acts_as_a_map(steps in prop::collection::vec((0_u64..400, 0_u64..6, 0_u8..3), 0..3000)) {
            let (mut map, mut model) = (BlockMap::default(), BTreeMap::new());
            for (value, (page, offset, action)) in steps.into_iter().enumerate() {
                let address = page * 4096 + offset * 16;
                if action == 0 {
                    prop_assert_eq!(map.remove(address), model.remove(&address));
                } else {
                    prop_assert_eq!(map.insert(address, value), model.insert(address, value));
                }
            }
            map.values_mut().chain(model.values_mut()).for_each(|value| *value += 1);
            prop_assert_eq!(map.iter().collect::<BTreeMap<_, _>>(), model);
        }

        #[test]
        fn unaligned_addresses_are_kept_apart(steps in prop::collection::vec(any::<(bool, u8, [u8; 2])>(), 0..600)) {
            let (mut blocks, mut model) = (BlockMap::default(), BTreeMap::new());
            for (inserts, place, [size, owner]) in steps {
                let address = u64::from(place % 32) * 124;
                let (size, owner) = (u64::from(size) * 300, usize::from(owner) * 300);
                if inserts {
                    blocks.insert(address, (size, owner));
                    model.insert(address, (size, owner));
                } else {
                    prop_assert_eq!(blocks.remove(address), model.remove(&address));
                }
            }
        }
    }
}

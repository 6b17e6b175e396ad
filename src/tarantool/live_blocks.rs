//! The size and the owner of each live block, by address.
//!
//! Allocation and sweeping go from neighbour to neighbour. So blocks are kept in small arrays, one
//! for each span of addresses, and most events find theirs with no hashing and no cache miss.

use rustc_hash::FxHashMap;

const ALIGNMENT: u64 = 8;
const SLOTS: usize = 64;

#[derive(Clone, Copy)]
struct Span {
    /// One bit for each slot that holds a block.
    used: u64,
    sizes: [u16; SLOTS],
    owners: [u16; SLOTS],
}

#[derive(Default)]
pub struct LiveBlocks {
    spans: Vec<Span>,
    span_numbers: FxHashMap<u64, usize>,
    /// Spans that have become empty, to be used again.
    spare: Vec<usize>,
    /// The key and the number of the span last used.
    last: Option<(u64, usize)>,
    /// The blocks that fit no slot.
    others: FxHashMap<u64, (u64, usize)>,
}

impl LiveBlocks {
    /// It takes the place of any block at the same address.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, size: u64, owner: usize) {
        let (Some((key, slot)), Ok(size), Ok(owner)) =
            (split(address), size.try_into(), owner.try_into())
        else {
            self.remove(address);
            self.others.insert(address, (size, owner));
            return;
        };
        if !self.others.is_empty() {
            self.others.remove(&address);
        }
        let number = self.find(key).unwrap_or_else(|| self.add_span(key));
        let span = &mut self.spans[number];
        span.used |= 1 << slot;
        (span.sizes[slot], span.owners[slot]) = (size, owner);
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<(u64, usize)> {
        self.remove_from_slot(address).or_else(|| self.others.remove(&address))
    }

    #[inline(always)]
    fn remove_from_slot(&mut self, address: u64) -> Option<(u64, usize)> {
        let (key, slot) = split(address)?;
        let number = self.find(key)?;
        let span = &mut self.spans[number];
        if span.used & 1 << slot == 0 {
            return None;
        }
        span.used &= !(1 << slot);
        if span.used == 0 {
            self.span_numbers.remove(&key);
            self.spare.push(number);
            self.last = None;
        }
        Some((span.sizes[slot].into(), span.owners[slot].into()))
    }

    #[inline(always)]
    fn find(&mut self, key: u64) -> Option<usize> {
        if self.last.is_none_or(|(last, _)| last != key) {
            self.last = Some((key, *self.span_numbers.get(&key)?));
        }
        self.last.map(|(_, number)| number)
    }

    fn add_span(&mut self, key: u64) -> usize {
        let number = self.spare.pop().unwrap_or_else(|| {
            self.spans.push(Span { used: 0, sizes: [0; SLOTS], owners: [0; SLOTS] });
            self.spans.len() - 1
        });
        self.span_numbers.insert(key, number);
        number
    }
}

/// The key of an address's span, and its slot there.
#[inline(always)]
fn split(address: u64) -> Option<(u64, usize)> {
    let (word, slots) = (address / ALIGNMENT, SLOTS as u64);
    address.is_multiple_of(ALIGNMENT).then_some((word / slots, (word % slots) as usize))
}

//! The live blocks of one VM, and which of them have survived a collection.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::event::{Block, StackId};

#[derive(Clone, Copy)]
pub struct LiveBlock {
    pub size: u64,
    pub stack: StackId,
    generation: u32,
}

/// A generation is the time between the ends of two markings.
pub struct Heap {
    blocks: HashMap<u64, LiveBlock, BuildHasherDefault<AddressHasher>>,
    generation: u32,
    /// Blocks of generations before this one have been through a whole collection.
    first_unjudged: u32,
}

/// Of blocks that survived a collection before the file began.
const INHERITED: u32 = 0;

impl Default for Heap {
    fn default() -> Self {
        let first = INHERITED + 1;
        Self { blocks: HashMap::default(), generation: first, first_unjudged: first }
    }
}

impl Heap {
    /// Gives the block that had this address, if its free was never seen.
    #[inline]
    pub fn insert(&mut self, block: Block, stack: StackId, retained: bool) -> Option<LiveBlock> {
        let generation = if retained { INHERITED } else { self.generation };
        self.blocks.insert(block.address, LiveBlock { size: block.size, stack, generation })
    }

    #[inline]
    pub fn remove(&mut self, address: u64) -> Option<LiveBlock> {
        self.blocks.remove(&address)
    }

    pub fn marked(&mut self) {
        self.generation = self.generation.saturating_add(1);
    }

    /// Whether this completes a collection: one that was marked before the file began does not.
    pub fn swept(&mut self) -> bool {
        std::mem::replace(&mut self.first_unjudged, self.generation) != self.generation
    }

    /// Each block, and whether it is retained.
    pub fn into_blocks(self) -> impl Iterator<Item = (LiveBlock, bool)> {
        self.blocks.into_values().map(move |block| (block, block.generation < self.first_unjudged))
    }
}

/// Scatters pages, but keeps the blocks of one page together. Allocation and sweeping both go
/// from neighbour to neighbour, so most look-ups then find their part of the table in the cache.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    #[inline]
    fn write_u64(&mut self, address: u64) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        // The table takes a slot from the low bits, and a tag from the top seven.
        const TAG: u64 = !0 << 57;
        let page = (address >> 12).wrapping_mul(ODD);
        let slot = (page ^ page >> 32).wrapping_add((address & 0xfff) >> 4);
        self.0 = slot & !TAG | address.wrapping_mul(ODD) & TAG;
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(self.0.rotate_left(8) ^ u64::from(byte)));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

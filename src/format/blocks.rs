//! Turns the addresses of blocks into small numbers, and back.
//!
//! An allocator mostly hands out the block just above its last, and LuaJIT's collector mostly
//! frees the one just below its last. So an address is written as its distance from that guess,
//! which leaves little but the allocator's constant overhead.

use super::wire::{apply_delta, delta};
use crate::event::Block;

/// Distances are in 8-byte words. Rotating, rather than shifting, keeps an unaligned address whole.
const WORD_BITS: u32 = 3;

#[derive(Default)]
pub struct Guesses {
    allocated_end: u64,
    freed_start: u64,
}

impl Guesses {
    #[inline]
    pub fn encode_allocated(&mut self, block: Block) -> u64 {
        let start = block.address.rotate_right(WORD_BITS);
        let distance = delta(self.allocated_end, start);
        self.allocated_end = start.wrapping_add(block.size >> WORD_BITS);
        distance
    }

    #[inline]
    pub fn decode_allocated(&mut self, distance: u64, size: u64) -> Block {
        let start = apply_delta(self.allocated_end, distance);
        self.allocated_end = start.wrapping_add(size >> WORD_BITS);
        Block { address: start.rotate_left(WORD_BITS), size }
    }

    #[inline]
    pub fn encode_freed(&mut self, block: Block) -> u64 {
        let guess = self.freed_start.wrapping_sub(block.size >> WORD_BITS);
        self.freed_start = block.address.rotate_right(WORD_BITS);
        delta(guess, self.freed_start)
    }

    #[inline]
    pub fn decode_freed(&mut self, distance: u64, size: u64) -> Block {
        let guess = self.freed_start.wrapping_sub(size >> WORD_BITS);
        self.freed_start = apply_delta(guess, distance);
        Block { address: self.freed_start.rotate_left(WORD_BITS), size }
    }
}

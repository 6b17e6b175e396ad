//! Small blocks. Any context.
//!
//! Whoever finds an arena busy goes on to the next. So one that a vanished thread held at a `fork`,
//! or that a signal handler has interrupted, is neither waited for nor used. The byte after each
//! block names its arena.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use dlmalloc::{Allocator, Dlmalloc};

use crate::sys::arch;
use crate::sys::mapping;

const COUNT: usize = 8;
/// An arena grows and shrinks by this much.
const SEGMENT: usize = 256 << 10;
/// How many frees pass between searches for empty segments.
const FREES_BETWEEN_SEARCHES: usize = 256;
/// In place of an arena's number: all were busy, and the block has a mapping of its own.
const ALONE: u8 = u8::MAX;

static ARENAS: [Arena; COUNT] = [const { Arena::new() }; COUNT];

struct Arena {
    is_busy: AtomicBool,
    /// Blocks that were freed while it was busy. Each begins with the address of the next.
    freed: AtomicPtr<u8>,
    blocks: UnsafeCell<Dlmalloc<Segments>>,
}

// SAFETY: only whoever has set `is_busy` touches `blocks`.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        let mut blocks = Dlmalloc::new_with_allocator(Segments(AtomicU32::new(0)));
        blocks.set_granularity(SEGMENT);
        blocks.set_max_release_check_rate(FREES_BETWEEN_SEARCHES);
        Self {
            is_busy: AtomicBool::new(false),
            freed: AtomicPtr::new(null_mut()),
            blocks: UnsafeCell::new(blocks),
        }
    }

    fn try_with<T>(&self, work: impl FnOnce(&mut Dlmalloc<Segments>) -> T) -> Option<T> {
        if self.is_busy.swap(true, Acquire) {
            return None;
        }
        // SAFETY: we have set `is_busy`.
        let blocks = unsafe { &mut *self.blocks.get() };
        let has_freed = !self.freed.load(Relaxed).is_null();
        let mut next = if has_freed { self.freed.swap(null_mut(), Acquire) } else { null_mut() };
        while !next.is_null() {
            let block = next;
            // SAFETY: `free_later` has linked these blocks, which are this arena's.
            unsafe {
                next = block.cast::<*mut u8>().read();
                blocks.c_free(block);
            }
        }
        let result = work(blocks);
        self.is_busy.store(false, Release);
        Some(result)
    }

    unsafe fn free_later(&self, block: *mut u8) {
        let mut first = self.freed.load(Relaxed);
        loop {
            // SAFETY: the block is unused, and even the smallest has room for an address.
            unsafe { block.cast::<*mut u8>().write(first) };
            match self.freed.compare_exchange_weak(first, block, Release, Relaxed) {
                Ok(_) => return,
                Err(now) => first = now,
            }
        }
    }
}

/// Null if the kernel has no more to give.
pub fn allocate(layout: Layout) -> *mut u8 {
    let size = layout.size() + 1;
    let from = |(arena, number): (&Arena, u8)| {
        // SAFETY: the alignment is a layout's.
        Some((arena.try_with(|blocks| unsafe { blocks.malloc(size, layout.align()) })?, number))
    };
    let alone = || {
        (if layout.align() <= arch::SMALLEST_PAGE { mapping::map(size) } else { null_mut() }, ALONE)
    };
    let (block, number) = ARENAS.iter().zip(0..).find_map(from).unwrap_or_else(alone);
    if !block.is_null() {
        // SAFETY: the block has this one byte more.
        unsafe { block.add(layout.size()).write(number) };
    }
    block
}

/// # Safety
/// The block must have come from [`allocate`], with this layout.
pub unsafe fn free(block: *mut u8, layout: Layout) {
    // SAFETY: the block goes back to where its last byte says that it came from.
    unsafe {
        match ARENAS.get(usize::from(block.add(layout.size()).read())) {
            Some(arena) => {
                if arena.try_with(|blocks| blocks.c_free(block)).is_none() {
                    arena.free_later(block);
                }
            }
            None => mapping::unmap(block, layout.size() + 1),
        }
    }
}

/// Counts the segments of one arena.
struct Segments(AtomicU32);

// SAFETY: each segment is a new, zeroed mapping.
unsafe impl Allocator for Segments {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        // Neighbours whose flags differ are not joined, so each can go back once it is empty.
        // The lowest bit would forbid that.
        (mapping::map(size), size, (self.0.fetch_add(1, Relaxed) + 1) << 1)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, segment: *mut u8, size: usize) -> bool {
        // SAFETY: dlmalloc gives back only what `alloc` gave it, once that is empty.
        unsafe { mapping::unmap(segment, size) };
        true
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        arch::page_size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a signal handler or a forked child finds them.
    fn with_busy(arenas: &[Arena], work: &mut dyn FnMut()) {
        match arenas {
            [] => work(),
            [first, rest @ ..] => while first.try_with(|_| with_busy(rest, work)).is_none() {},
        }
    }

    #[test]
    fn busy_arenas_hold_up_neither_an_allocation_nor_a_free() {
        for busy in 0..=COUNT {
            let mut earlier = vec![vec![1_u8; 40]; 100];
            let mut later = Vec::new();
            with_busy(&ARENAS[..busy], &mut || {
                earlier.truncate(50);
                later = vec![vec![2_u8; 40]; 100];
            });
            let last = vec![vec![3_u8; 40]; 100];
            for (blocks, byte) in [(earlier, 1), (later, 2), (last, 3)] {
                assert!(blocks.iter().all(|block| *block == [byte; 40]), "{busy}");
            }
        }
    }
}

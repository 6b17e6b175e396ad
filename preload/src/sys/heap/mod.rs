//! The library's allocator. It takes its memory from the kernel, never from the host's `malloc`,
//! and never waits for a lock, so neither `fork` nor a signal handler can wedge it.

mod arenas;
#[cfg(not(test))]
mod c_functions;
mod reserve;

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::Relaxed;

use super::arch::SMALLEST_PAGE;
use super::{local, mapping};

/// From this size, a block is a mapping of its own.
const LARGE: usize = 128 << 10;
/// From this size, a block's pages take memory only between their first use and its end.
const MEDIUM: usize = 16 << 10;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

/// Runs `work`, and panics if it has used the allocator, which the code that it interrupted may
/// be in. That stops profiling with a message, and fails any test.
#[inline(always)]
pub fn without_allocating<T>(work: impl FnOnce() -> T) -> T {
    local::with(|local| {
        local.has_allocated.store(false, Relaxed);
        let result = work();
        assert!(!local.has_allocated.load(Relaxed), "it has allocated");
        result
    })
}

fn note_use() {
    local::with(|local| local.has_allocated.store(true, Relaxed));
}

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE && layout.align() <= SMALLEST_PAGE
}

// SAFETY: a block's address and layout tell which part made it, and each keeps the contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note_use();
        let block =
            if is_large(layout) { mapping::map(layout.size()) } else { arenas::allocate(layout) };
        if block.is_null() { reserve::allocate(layout) } else { block }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own request, and then the block that answers it.
        unsafe {
            let block = self.alloc(layout);
            match layout.size() {
                _ if block.is_null() || is_large(layout) => {}
                size @ MEDIUM.. => mapping::zero(block, size),
                size => block.write_bytes(0, size),
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note_use();
        if reserve::holds(block) {
            return;
        }
        // SAFETY: the block goes back to where it came from.
        unsafe {
            if is_large(layout) {
                return mapping::unmap(block, layout.size());
            }
            if layout.size() >= MEDIUM {
                mapping::discard(block, layout.size());
            }
            arenas::free(block, layout);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        note_use();
        // SAFETY: the caller vouches for the block and the size, and no copy passes either end.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            if is_large(old) && is_large(new) && !reserve::holds(block) {
                let moved = mapping::remap(block, old.size(), size);
                if !moved.is_null() {
                    return moved;
                }
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(old.size()));
                self.dealloc(block, old);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::panic::catch_unwind;

    use super::{LARGE, without_allocating};

    #[test]
    fn an_allocation_or_a_free_is_caught_where_it_is_forbidden() {
        assert_eq!(without_allocating(|| black_box([7; 100])[3]), 7);
        assert!(catch_unwind(|| without_allocating(|| black_box(vec![7; 100]))).is_err());
        let block = black_box(vec![7_u8; LARGE]);
        assert!(catch_unwind(|| without_allocating(|| drop(block))).is_err());
    }

    #[test]
    fn a_block_keeps_its_bytes_from_size_to_size() {
        let mut bytes = vec![7_u8; 100];
        for size in [LARGE, 40 * LARGE, 2 * LARGE, 200] {
            bytes.resize(size, 7);
            bytes.shrink_to_fit();
            assert!(bytes.iter().all(|&byte| byte == 7), "{size}");
        }
    }

    #[test]
    fn a_zeroed_block_is_clean_where_a_dirty_one_was() {
        for size in (1..2 * LARGE).step_by(3001) {
            drop(black_box(vec![7_u8; size]));
            assert!(black_box(vec![0_u8; size]).iter().all(|&byte| byte == 0), "{size}");
        }
    }
}

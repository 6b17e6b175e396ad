//! The library's allocator: `malloc` for small blocks, and the kernel for large ones.
//!
//! Once glibc has freed one large block, it serves later ones of that size from its heaps, which
//! seldom shrink. Our memory would creep up, and the host's own large blocks would move there too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use super::arch::PAGE;
use super::local;

/// The size from which glibc starts out mapping blocks.
const LARGE: usize = 128 << 10;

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
    layout.size() >= LARGE && layout.align() <= PAGE
}

fn mapped(address: *mut libc::c_void) -> *mut u8 {
    if address == libc::MAP_FAILED { null_mut() } else { address.cast() }
}

// SAFETY: a block's layout tells which of the two made it, and each keeps the contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note_use();
        // SAFETY: the caller's own request.
        unsafe { if is_large(layout) { self.alloc_zeroed(layout) } else { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note_use();
        if !is_large(layout) {
            // SAFETY: the caller's own request.
            return unsafe { System.alloc_zeroed(layout) };
        }
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, wherever the kernel likes.
        mapped(unsafe { libc::mmap(null_mut(), layout.size(), access, kind, -1, 0) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note_use();
        // SAFETY: the block goes back to where it came from.
        unsafe {
            if is_large(layout) {
                libc::munmap(block.cast(), layout.size());
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        note_use();
        // SAFETY: the caller vouches for the block and the size, and no copy passes either end.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (is_large(old), is_large(new)) {
                (false, false) => System.realloc(block, old, size),
                (true, true) => {
                    mapped(libc::mremap(block.cast(), old.size(), size, libc::MREMAP_MAYMOVE))
                }
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(old.size()));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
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
}

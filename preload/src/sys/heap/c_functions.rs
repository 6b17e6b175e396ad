//! `malloc` and its kin for the code that is linked into this library: zstd, and the parts of
//! `std` that pass over the global allocator. `build.rs` has the linker send their calls here.
//! The host sees none of these.

use std::alloc::{self, Layout};
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use crate::sys::arch;

/// What `malloc` aligns to, which leaves room for a layout just before each block.
const ALIGNMENT: usize = 16;
const _: () = assert!(size_of::<Layout>() <= ALIGNMENT);

arch::hidden_function!("__wrap_malloc", malloc);
arch::hidden_function!("__wrap_calloc", calloc);
arch::hidden_function!("__wrap_realloc", realloc);
arch::hidden_function!("__wrap_posix_memalign", posix_memalign);
arch::hidden_function!("__wrap_free", free);
arch::hidden_function!("__wrap_realpath", realpath);

fn allocate(size: usize, alignment: usize, with: unsafe fn(Layout) -> *mut u8) -> *mut u8 {
    let alignment = alignment.max(ALIGNMENT);
    let Ok(layout) = Layout::from_size_align(size.saturating_add(alignment), alignment) else {
        return null_mut();
    };
    // SAFETY: the layout is not empty, and has `alignment` bytes before the caller's.
    unsafe {
        let start = with(layout);
        if start.is_null() {
            return start;
        }
        let block = start.add(alignment);
        block.cast::<Layout>().sub(1).write(layout);
        block
    }
}

unsafe fn layout_of(block: *mut u8) -> Layout {
    // SAFETY: `allocate` has written it there.
    unsafe { block.cast::<Layout>().sub(1).read() }
}

extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(size, ALIGNMENT, alloc::alloc)
}

extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    allocate(count.saturating_mul(size), ALIGNMENT, alloc::alloc_zeroed)
}

extern "C" fn posix_memalign(block: &mut *mut u8, alignment: usize, size: usize) -> c_int {
    *block = allocate(size, alignment, alloc::alloc);
    if block.is_null() { libc::ENOMEM } else { 0 }
}

unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    let moved = malloc(size);
    if !block.is_null() && !moved.is_null() {
        // SAFETY: the block is one of ours, and the copy passes the end of neither.
        unsafe {
            let old = layout_of(block);
            moved.copy_from_nonoverlapping(block, size.min(old.size() - old.align()));
            free(block);
        }
    }
    moved
}

unsafe extern "C" fn free(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: the block is one of ours.
        unsafe {
            let layout = layout_of(block);
            alloc::dealloc(block.sub(layout.align()), layout);
        }
    }
}

/// `std` frees what this gives, so that must not come from the C library's allocator.
unsafe extern "C" fn realpath(path: *const c_char, into: *mut c_char) -> *mut c_char {
    unsafe extern "C" {
        fn __real_realpath(path: *const c_char, into: *mut c_char) -> *mut c_char;
    }
    let own = if into.is_null() { malloc(libc::PATH_MAX as usize) } else { null_mut() };
    // SAFETY: the caller's own call, with a buffer of the size that it needs.
    unsafe {
        let resolved = __real_realpath(path, if into.is_null() { own.cast() } else { into });
        if resolved.is_null() {
            free(own);
        }
        resolved
    }
}

//! Anonymous memory, straight from the kernel. Signal-safe, and keeps `errno`.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;

use super::arch::page_size;
use super::errno::Errno;

fn or_null(address: *mut c_void) -> *mut u8 {
    if address == libc::MAP_FAILED { null_mut() } else { address.cast() }
}

/// Zeroed pages, or null.
pub fn map(bytes: usize) -> *mut u8 {
    let _errno = Errno::keep();
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping, wherever the kernel likes, and advice that changes no byte of it.
    unsafe {
        let start = or_null(libc::mmap(null_mut(), bytes, access, kind, -1, 0));
        if !start.is_null() {
            // Most of our tables are barely touched, and a huge page would fill them in.
            libc::madvise(start.cast(), bytes, libc::MADV_NOHUGEPAGE);
        }
        start
    }
}

/// Null if it stays as it was.
///
/// # Safety
/// As for [`unmap`].
pub unsafe fn remap(start: *mut u8, bytes: usize, new_bytes: usize) -> *mut u8 {
    let _errno = Errno::keep();
    // SAFETY: the caller vouches for it.
    or_null(unsafe { libc::mremap(start.cast(), bytes, new_bytes, libc::MREMAP_MAYMOVE) })
}

/// # Safety
/// The bytes must have come from [`map`], and be in no use.
pub unsafe fn unmap(start: *mut u8, bytes: usize) {
    let _errno = Errno::keep();
    // SAFETY: the caller vouches for it.
    unsafe {
        // At `vm.max_map_count`, the kernel cannot cut a mapping in two.
        if libc::munmap(start.cast(), bytes) != 0 {
            discard(start, bytes);
        }
    }
}

/// Gives the kernel the whole pages among these bytes, and tells at which offsets they now read as
/// zeros. Pages that the host has locked stay.
///
/// # Safety
/// The bytes must be anonymous memory that only the caller uses.
pub unsafe fn discard(start: *mut u8, bytes: usize) -> Range<usize> {
    let _errno = Errno::keep();
    let page = page_size();
    let first = start.align_offset(page);
    let length = bytes.saturating_sub(first) / page * page;
    // SAFETY: the pages lie within the caller's bytes.
    let is_done = length > 0
        && unsafe { libc::madvise(start.add(first).cast(), length, libc::MADV_DONTNEED) } == 0;
    if is_done { first..first + length } else { 0..0 }
}

/// Clears the bytes, and touches as few pages as it can.
///
/// # Safety
/// As for [`discard`].
pub unsafe fn zero(start: *mut u8, bytes: usize) {
    // SAFETY: all three parts lie within the caller's bytes.
    unsafe {
        let clean = discard(start, bytes);
        start.write_bytes(0, clean.start);
        start.add(clean.end).write_bytes(0, bytes - clean.end);
    }
}

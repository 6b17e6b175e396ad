//! Ends the command with a message and exit code 1 when memory runs out, where Rust would abort.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

const MESSAGE: &str = "ljprof: out of memory; allow it more (`ulimit -v`), or read less at once: \
    fewer files, or a part of them with --to, --vm or --focus\n";

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

static UNFINISHED: Mutex<Option<CString>> = Mutex::new(None);

thread_local! {
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, running out of memory deletes a file. There is one at a time.
pub struct Unfinished(());

impl Unfinished {
    pub fn new(path: &Path) -> Self {
        Self::set(CString::new(path.as_os_str().as_bytes()).ok());
        Self(())
    }

    fn set(path: Option<CString>) {
        if let Ok(mut unfinished) = UNFINISHED.lock() {
            *unfinished = path;
        }
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        Self::set(None);
    }
}

/// Makes room for a size that a file claims, and that may be absurd. Failing does not end us.
pub fn try_reserve(bytes: &mut Vec<u8>, size: usize) -> Option<()> {
    MAY_FAIL.set(true);
    let reserved = bytes.try_reserve_exact(size);
    MAY_FAIL.set(false);
    reserved.ok()
}

struct Allocator;

// SAFETY: each call is passed on to the system's allocator, and its result returned as it is.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own call.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own call.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's own call.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's own call.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() && !MAY_FAIL.get() {
        give_up();
    }
    block
}

/// It can neither allocate nor wait for a lock, such as stderr's.
#[cold]
fn give_up() -> ! {
    if let Ok(Some(path)) = UNFINISHED.try_lock().as_deref() {
        // SAFETY: the string ends in NUL.
        unsafe { libc::unlink(path.as_ptr()) };
    }
    // SAFETY: the pointer and the length are those of one string, which is only read.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1)
    }
}

//! Address space that is set aside, so that a process which has used up its limit can still get
//! a snapshot. It is never touched, and so takes no memory.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::sys::{mapping, process};

static START: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Only the first call in an address space does anything.
pub fn set_aside() {
    const PART: u64 = 16;
    const LEAST: u64 = 24 << 20;
    if process::settings().is_none_or(|it| it.heap_above.is_none()) {
        return;
    }
    let limits = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].map(getrlimit);
    let limit = limits.into_iter().flatten().map(|(soft, _)| soft).min();
    if let Some(limit) = limit.filter(|&it| it != RLIM_INFINITY) {
        let bytes = (limit / PART).max(LEAST).next_multiple_of(1 << 20) as usize;
        if BYTES.compare_exchange(0, bytes, SeqCst, SeqCst).is_ok() {
            START.store(mapping::map(bytes), SeqCst);
        }
    }
}

pub fn release() {
    let start = START.swap(std::ptr::null_mut(), SeqCst);
    if !start.is_null() {
        // SAFETY: nothing else knows of it.
        unsafe { mapping::unmap(start, BYTES.load(SeqCst)) };
    }
}

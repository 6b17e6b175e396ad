//! Stands in for each kind of function. Runs on any thread, and C++ exceptions unwind through it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::event::HeapKind::{Malloc, Tuples};

use crate::sources::native_heap::{allocate, free, reallocate};

/// Each block of a memtx index.
const EXTENT_BYTES: u64 = 16 << 10;

/// The address of code that runs the function unpatched.
#[derive(Default)]
pub struct Original(pub AtomicU64);

pub type Replacement = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, &Original) -> u64;

/// Each is given the first three arguments, and a closure that makes the call.
macro_rules! replacements {
    ($($name:ident($arguments:pat, $call:ident) $body:block)+) => {$(
        /// # Safety
        /// It must be called in place of the original, which takes three words at most.
        pub unsafe extern "C-unwind" fn $name(a: u64, b: u64, c: u64, _: u64, _: u64, original: &Original) -> u64 {
            type Function = unsafe extern "C-unwind" fn(u64, u64, u64) -> u64;
            // SAFETY: the host's own call, passed on.
            let $call = || unsafe { std::mem::transmute::<u64, Function>(original.0.load(Relaxed))(a, b, c) };
            let $arguments = [a, b, c];
            $body
        }
    )+};
}

replacements! {
    on_sized([size, ..], call) { allocate(Malloc, size, call) }
    on_counted([count, size, _], call) { allocate(Malloc, count.saturating_mul(size), call) }
    on_aligned([_, size, _], call) { allocate(Malloc, size, call) }
    on_posix_aligned([place, _, size], call) {
        let mut error = 0;
        allocate(Malloc, size, || {
            error = call();
            // SAFETY: the function has just written there.
            if error as u32 == 0 { unsafe { *(place as *const u64) } } else { 0 }
        });
        error
    }
    on_resized([old, size, _], call) { reallocate(old, size, call) }
    on_free([block, ..], call) {
        free(block);
        call()
    }
    on_tuple([_, size, _], call) { allocate(Tuples, size, call) }
    on_extent(_, call) { allocate(Tuples, EXTENT_BYTES, call) }
    on_free_second([_, block, _], call) {
        free(block);
        call()
    }
}

//! Marks a thread while one allocator may call another, so that no byte is counted twice.

use std::sync::atomic::Ordering::Relaxed;

use crate::sys::local;

struct Restore(bool);

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        local::with(|local| local.native.is_nested.store(self.0, Relaxed));
    }
}

/// `call` may throw, as `new` does.
#[inline(always)]
pub fn nested<T>(call: impl FnOnce() -> T) -> T {
    let _restore = Restore(local::with(|local| local.native.is_nested.load(Relaxed)));
    local::with(|local| local.native.is_nested.store(true, Relaxed));
    call()
}

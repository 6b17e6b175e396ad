//! Keeps our faults from the host. Any context.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cancellation;
use super::errno::Errno;

static FAILED: AtomicBool = AtomicBool::new(false);

/// True for the first failure.
pub(super) fn fail() -> bool {
    !FAILED.swap(true, Relaxed)
}

/// From then on, nothing of ours is trusted again: every hook passes its calls straight on.
#[inline]
pub fn has_failed() -> bool {
    FAILED.load(Relaxed)
}

/// Runs our code for the host, which sees neither a panic nor a changed `errno`, and cannot cancel
/// the thread meanwhile.
///
/// A Lua error must not be raised through `work`.
#[inline(always)]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    if has_failed() { None } else { contain_always(work) }
}

/// As `contain`, for code that makes no call that changes `errno` or is a cancellation point.
#[inline(always)]
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    if has_failed() { None } else { catch_unwind(AssertUnwindSafe(work)).ok() }
}

/// As `contain`, for what the host needs of us even after a failure.
#[inline(always)]
pub fn contain_always<T>(work: impl FnOnce() -> T) -> Option<T> {
    cancellation::postponed(|| {
        let _errno = Errno::keep();
        catch_unwind(AssertUnwindSafe(work)).ok()
    })
}

//! Keeps `pthread_cancel` from acting within our code, which it could not unwind. Signal-safe.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use super::local;

const DISABLE: c_int = 1;

unsafe extern "C-unwind" {
    /// Unwinds if it enables an asynchronous cancellation that is due.
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// A request that is pending, or comes meanwhile, takes effect where it would have without us.
/// `work` must not unwind. Nested calls cost nothing, and the outermost must be on the host's stack.
#[inline(always)]
pub fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let is_nested = local::with(|local| local.postpones_cancellation.load(Relaxed));
    let state = (!is_nested).then(|| set_state(DISABLE));
    let result = out_of_reach(work);
    state.map(set_state);
    result
}

/// For work that has no cancellation point but in `disabled`, and runs with all signals blocked.
#[inline(always)]
pub fn out_of_reach<T>(work: impl FnOnce() -> T) -> T {
    let before = local::with(|local| local.postpones_cancellation.load(Relaxed));
    local::with(|local| local.postpones_cancellation.store(true, Relaxed));
    let result = work();
    local::with(|local| local.postpones_cancellation.store(before, Relaxed));
    result
}

/// As `postponed`, for what a signal handler may also do.
pub fn disabled(work: impl FnOnce()) {
    let state = set_state(DISABLE);
    work();
    set_state(state);
}

#[inline(always)]
fn set_state(state: c_int) -> c_int {
    let mut old = 0;
    // SAFETY: it only fills `old`.
    unsafe { pthread_setcancelstate(state, &mut old) };
    old
}

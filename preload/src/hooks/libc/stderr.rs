//! Follows the host's stderr, where our messages go. Signal-safe.

use std::ffi::c_int;

use crate::sys::next::Next;
use crate::sys::{log, process};

// SAFETY: this is the signature of `dup2`.
static DUP2: Next<unsafe extern "C" fn(c_int, c_int) -> c_int> = unsafe { Next::new(c"dup2") };

pub fn resolve_originals() {
    DUP2.get();
}

/// Follows a host that points its stderr at a log.
///
/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn dup2(from: c_int, to: c_int) -> c_int {
    // SAFETY: the host's own call, passed on.
    let result = DUP2.get().map_or(-1, |dup2| unsafe { dup2(from, to) });
    // The child of `vfork` shares our memory, but not our descriptors.
    if result == 2 && process::is_current() {
        log::adopt_stderr();
    }
    result
}

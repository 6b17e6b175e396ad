//! Follows musl's `dlopen`, which unlike glibc's does not look at who calls it.

use std::ffi::{c_char, c_int, c_void};

use super::loader;
use crate::sys::errno::Errno;
use crate::sys::next::Next;

// SAFETY: this is the signature of `dlopen`.
static DLOPEN: Next<unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void> =
    unsafe { Next::new(c"dlopen") };

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: the host's own call, passed on.
    let handle = DLOPEN.get().map_or(std::ptr::null_mut(), |dlopen| unsafe { dlopen(path, flags) });
    if !handle.is_null() {
        let _errno = Errno::keep();
        loader::on_change();
    }
    handle
}

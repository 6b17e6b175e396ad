//! Notices a library at the host's first `dlsym` after loading it, if its start-up code has not
//! called us. Runs on the host's threads, perhaps before our constructor.
//!
//! Each of these calls depends on who makes it, so we come before it, and leave no frame.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{loader, rebinding};
use crate::hooks::luajit;
use crate::sys::arch::{self, FIRST_VERSION};
use crate::sys::next::Next;
use crate::sys::{faults, guard};

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

// SAFETY: this is the signature of `dlsym`, which `dlvsym` finds when it is given a version.
static DLSYM: Next<Lookup> = unsafe { Next::new(c"dlsym") }.of_version(FIRST_VERSION);
// SAFETY: it is only jumped to.
static DLOPEN: Next<usize> = unsafe { Next::new(c"dlopen") };
// SAFETY: so is this.
static DLMOPEN: Next<usize> = unsafe { Next::new(c"dlmopen") };
static HAS_NEW_NAMESPACE: AtomicBool = AtomicBool::new(false);

arch::with_prelude!(dlopen, before_dlopen);
arch::with_prelude!(dlmopen, before_dlmopen);
arch::with_prelude!(dlsym, before_dlsym);

extern "C" fn fail() -> usize {
    0
}

fn or_fail(original: Option<usize>) -> usize {
    original.unwrap_or(fail as *const () as usize)
}

extern "C" fn before_dlopen(_: *const c_char, flags: c_int) -> usize {
    if flags & libc::RTLD_DEEPBIND != 0 {
        faults::note_bypass();
    }
    let original = DLOPEN.get();
    loader::expect_change();
    or_fail(original)
}

extern "C" fn before_dlmopen() -> usize {
    let original = DLMOPEN.get();
    loader::expect_change();
    faults::note_bypass();
    HAS_NEW_NAMESPACE.store(true, Relaxed);
    or_fail(original)
}

extern "C" fn before_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    let Some(original) = DLSYM.get() else { return or_fail(None) };
    if handle != libc::RTLD_NEXT && loader::is_change_expected() {
        // SAFETY: the name ends with a NUL. The call waits for a load on another thread to end.
        unsafe { original(libc::RTLD_DEFAULT, c"dlsym".as_ptr()) };
        loader::on_change();
        if handle != libc::RTLD_DEFAULT && HAS_NEW_NAMESPACE.swap(false, Relaxed) {
            // SAFETY: the host is about to use this handle itself.
            guard::contain(|| unsafe { look_into_namespace(handle, original) });
        }
    }
    if handle.is_null() && stand_in(handle, name) != 0 {
        stand_in as *const () as usize
    } else {
        original as usize
    }
}

/// What the search would have found first, had we been preloaded.
extern "C" fn stand_in(_: *mut c_void, name: *const c_char) -> u64 {
    // SAFETY: the host has passed this name to `dlsym`.
    rebinding::stand_in(unsafe { CStr::from_ptr(name) }).unwrap_or(0)
}

/// The loader gives a namespace its own C library, and none of what was preloaded.
unsafe fn look_into_namespace(handle: *mut c_void, look_up: Lookup) {
    let mut namespace = libc::LM_ID_BASE;
    // SAFETY: the caller vouches for the handle, all zeros is a valid `Dl_info`, and the loader's
    // name for a file ends with a NUL.
    let file = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dlinfo(handle, libc::RTLD_DI_LMID, (&raw mut namespace).cast());
        let function = look_up(handle, c"luaJIT_setmode".as_ptr());
        if namespace == libc::LM_ID_BASE || libc::dladdr(function, &mut info) == 0 {
            return;
        }
        CStr::from_ptr(info.dli_fname)
    };
    luajit::decline_other_namespace(Path::new(OsStr::from_bytes(file.to_bytes())));
}

//! Finds the `luaM_sysprof_*` functions of a LuaJIT that has its own, which ours would shadow if it
//! is a shared library. Runs on the host's threads, even when ljprof is off.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::registry::objects;
use crate::sys::errno::Errno;

/// How many objects had been loaded when a search last found nothing.
static NONE_AFTER_LOADS: AtomicU64 = AtomicU64::new(0);

/// The host's own function of this name.
pub fn find(name: &CStr) -> Option<*mut c_void> {
    let _errno = Errno::keep();
    let loads = objects::counts().0;
    if loads != 0 && NONE_AFTER_LOADS.load(Relaxed) == loads {
        return None;
    }
    // `RTLD_NEXT` would miss a library that was opened with `RTLD_LOCAL`.
    let found = libraries().iter().find_map(|library| look_up(library, name));
    // SAFETY: it only clears the error of a lookup that has failed.
    unsafe { libc::dlerror() };
    if found.is_none() {
        NONE_AFTER_LOADS.store(loads, Relaxed);
    }
    found
}

fn libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and our own list.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                (*all.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into());
            }
        }
        0
    }
    let mut all = Vec::<CString>::new();
    // SAFETY: the list outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}

fn look_up(library: &CStr, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: this loads nothing, and the handle is closed only if it was given.
    let function = unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let function = libc::dlsym(handle, name.as_ptr());
        libc::dlclose(handle);
        function
    };
    let ours = object_of(libraries as fn() -> _ as *const c_void);
    (!function.is_null() && object_of(function) != ours).then_some(function)
}

fn object_of(address: *const c_void) -> *mut c_void {
    // SAFETY: all zeros is a valid `Dl_info`, and the call only fills it.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info.dli_fbase
    }
}

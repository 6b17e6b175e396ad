//! Follows the executable and the libraries as they come and go. Runs on the host's threads.
//!
//! Nothing wraps `dlopen`, whose search path depends on who calls it. The start-up code of every
//! library calls `__gmon_start__` if there is one, before any constructor.

pub mod elf;
pub mod loaded;
pub mod symbols;
pub mod table;

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use ljprof_core::notes::Fact;

use self::loaded::{File, Loaded, Source};
use self::table::Table;
use crate::sys::next::Next;
use crate::threads::{self, Place};
use crate::{attach, guard, process, vms};

#[derive(Default)]
struct Registry {
    /// How many objects the loader had added and removed when we last looked.
    counts: Option<(u64, u64)>,
    objects: Vec<Arc<Loaded>>,
    /// Every file that was ever loaded, since a sample can be read after its library has gone.
    files: Vec<&'static File>,
    retired: table::Retired,
}

/// A pointer, so that a forked child can leave behind a lock that some other thread held.
static REGISTRY: AtomicPtr<Mutex<Registry>> = AtomicPtr::new(std::ptr::null_mut());

fn registry() -> &'static Mutex<Registry> {
    if REGISTRY.load(SeqCst).is_null() {
        let new = Box::into_raw(Box::default());
        let _ = REGISTRY.compare_exchange(std::ptr::null_mut(), new, SeqCst, SeqCst);
    }
    // SAFETY: it is not null now, and no registry is ever freed.
    unsafe { &*REGISTRY.load(SeqCst) }
}

pub fn after_fork() {
    if registry().try_lock().is_err() {
        REGISTRY.store(std::ptr::null_mut(), SeqCst);
    }
    Table::after_fork();
}

/// Catches up with the loader, and attaches to any LuaJIT that is new.
pub fn refresh() {
    let mut registry = registry().lock().unwrap_or_else(PoisonError::into_inner);
    let registry = &mut *registry;
    let counts = loaded::counts();
    if registry.counts.replace(counts) == Some(counts) {
        return;
    }
    let now = loaded::list(&registry.objects, &mut registry.files);
    let before = std::mem::replace(&mut registry.objects, now);
    attach::forget_unloaded(&registry.objects);
    let is_new = |object: &&Arc<Loaded>| !before.iter().any(|known| Arc::ptr_eq(known, object));
    let new = registry.objects.iter().filter(is_new).filter(|object| object.may_hold_lua());
    process::note(new.clone().map(|object| {
        let is_program = object.file.source == Source::Executable;
        (&*object.file.path, if is_program { Fact::Started } else { Fact::Loaded })
    }));
    new.for_each(attach::inspect);
    if attach::runtimes().next().is_some() {
        Table::publish(&registry.objects, &mut registry.retired);
        vms::code_changed();
    }
}

fn on_change() {
    if process::settings().is_some() {
        // A thread that runs Lua may be on a fiber, with little stack to spare.
        match threads::current() {
            Some(thread) => thread.run(Place::Busy, refresh),
            None => guard::contain(refresh),
        };
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn __gmon_start__() {
    on_change();
}

/// # Safety
/// As for the C library's.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: this is the signature of `dlclose`.
    static DLCLOSE: Next<unsafe extern "C" fn(*mut c_void) -> c_int> =
        unsafe { Next::new(c"dlclose") };
    // SAFETY: the host's own call, passed on.
    let result = DLCLOSE.get().map_or(-1, |dlclose| unsafe { dlclose(handle) });
    on_change();
    result
}

//! Follows the loader, and hooks each LuaJIT that it brings. Runs on the host's threads.
//!
//! Nothing can follow a `dlopen`, whose search path depends on who calls it. But the start-up code
//! of nearly every library calls `__gmon_start__` if there is one, before any constructor. For the
//! rest there is `lookups`.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ljprof_core::notes::Fact;

use super::{fork, rebinding};
use crate::hooks::state::{HOOKS, Origin};
use crate::hooks::{allocators, hosts, luajit};
use crate::registry::objects::OBJECTS;
use crate::registry::{epochs, runtimes, threads, visits};
use crate::sys::elf::file::ElfFile;
use crate::sys::elf::identity::Source;
use crate::sys::elf::image;
use crate::sys::next::{self, Next};
use crate::sys::{guard, local, manifest};

/// For our constructor. A library that `dlopen` brings joins the program's scope only after that.
#[cfg(target_env = "gnu")]
pub fn origin() -> Origin {
    // SAFETY: the program's own handle loads nothing, the name ends with a NUL, and `dlerror` only
    // clears the error of a lookup that has failed.
    unsafe {
        let program = libc::dlopen(std::ptr::null(), libc::RTLD_LAZY);
        if !libc::dlsym(program, c"__gmon_start__".as_ptr()).is_null() {
            return Origin::Preload;
        }
        libc::dlerror();
    }
    Origin::Late
}

/// musl is its own loader, and lists that after every library that stands in front of it.
#[cfg(target_env = "musl")]
pub fn origin() -> Origin {
    let (ours, musls) = (on_change as fn() as usize as u64, libc::dladdr as *const () as u64);
    let mut first = None;
    rebinding::each_object(|it| {
        first = first.or([ours, musls].into_iter().find(|at| it.code().contains(at)))
    });
    if first == Some(ours) { Origin::Preload } else { Origin::Late }
}

/// Whether `ljprof attach` has brought us.
pub fn is_injected() -> bool {
    // SAFETY: the loader's name for a file ends with a NUL.
    let path = next::object_of(on_change as _).map(|it| unsafe { CStr::from_ptr(it.dli_fname) });
    path.is_some_and(|path| path.to_string_lossy().contains(ljprof_core::attach::MARK))
}

/// An export of another file of this library, if one came first. Two would each take the other
/// for the host.
pub fn in_first_copy(name: &CStr) -> Option<*mut c_void> {
    let mut first = None;
    rebinding::each_object(|object| {
        if first.is_none() && object.soname() == Some(c"libljprof.so") {
            first = Some(
                object.exports().and_then(|mut all| all.find(|it| it.0 == name)).map(|it| it.1),
            );
        }
    });
    first.flatten().map(|address| address as *mut c_void).filter(|&it| !next::is_ours(it))
}

pub fn catch_up() {
    let (Some(objects), Some(hooks)) = (OBJECTS.get(), HOOKS.get()) else { return };
    let has_changed = objects.refresh(|all, new| {
        runtimes::forget_unloaded(all);
        rebinding::catch_up();
        fork::forget_unloaded(|address| all.iter().any(|object| object.code.contains(&address)));
        let new = new.iter().filter(|object| object.may_hold_lua());
        manifest::note(new.clone().map(|object| {
            let is_program = object.file.source == Source::Executable;
            (&*object.file.path, if is_program { Fact::Started } else { Fact::Loaded })
        }));
        let new: Vec<_> = new
            .filter_map(|object| {
                // After an upgrade or a change of user, only the image may be left.
                let elf =
                    ElfFile::of(object.file).or_else(|| image::open(object.file, object.bias))?;
                luajit::inspect(object, &elf, hooks);
                Some((object, hosts::recognize(&elf)?, elf))
            })
            .collect();
        // A host can be listed before the LuaJIT that it needs.
        if runtimes::all().next().is_some() {
            allocators::note_objects(all);
            new.iter().for_each(|(object, host, elf)| hosts::install(host, object, elf));
        }
        runtimes::all().next().is_some()
    });
    if has_changed {
        epochs::invalidate_all();
    }
}

/// Which thread last called `dlopen`, until that thread has caught up; or else 0.
static OPENER: AtomicU64 = AtomicU64::new(0);

fn this_thread() -> u64 {
    u64::from(std::process::id()) << 32 | u64::from(local::thread_id())
}

#[cfg(target_env = "gnu")]
pub fn expect_change() {
    OPENER.store(this_thread(), Relaxed);
}

/// A forked child leaves its parent's calls alone: the loader's lock may be held for good there.
#[cfg(target_env = "gnu")]
pub fn is_change_expected() -> bool {
    let opener = OPENER.load(Relaxed);
    opener != 0 && opener >> 32 == u64::from(std::process::id())
}

pub fn on_change() {
    let _ = OPENER.compare_exchange(this_thread(), 0, Relaxed, Relaxed);
    // A thread that runs Lua may be on a fiber, with little stack to spare.
    match threads::current() {
        Some(thread) => thread.run(catch_up),
        None => guard::contain(catch_up),
    };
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
    let result = visits::exclude(|| DLCLOSE.get().map_or(-1, |dlclose| unsafe { dlclose(handle) }));
    on_change();
    result
}

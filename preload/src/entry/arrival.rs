//! The ways into a process: the preload, the host's own `dlopen`, and `ljprof attach`.
//! Runs on the host's threads.

use std::ffi::{CString, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ljprof_core::attach::{ADOPT, AGAIN, COMMIT, DONE, FLUSH, PREPARE};
use ljprof_core::luajit::heap::Activity;
use ljprof_core::luajit::{Memory, census};

use super::life;
use super::session::SESSION;
use crate::api::lua;
use crate::hooks::libc::{loader, rebinding, resolve_originals};
use crate::hooks::luajit::adoption;
use crate::hooks::state::Origin;
use crate::registry::lua_api::{CFunction, State};
use crate::registry::threads::Thread;
use crate::registry::vms;
use crate::sources::threads;
use crate::sys::pages::OnePage;
use crate::sys::{arch, guard, local, log, patch};

/// How long the host's other threads get to fall asleep.
const PATIENCE: Duration = Duration::from_millis(500);

/// An old loader that has failed midway keeps the library, with nothing in it relocated.
static IS_LOADED: AtomicBool = AtomicBool::new(false);

/// musl knows a library by its file alone, so it can load us beside another copy. That is looked
/// for at once: during a step, a stopped thread may hold the loader's lock.
static FIRST_COPYS_ENTRY: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

pub fn on_load() {
    IS_LOADED.store(true, Relaxed);
    resolve_originals();
    match loader::origin() {
        Origin::Preload => _ = life::start(Origin::Preload, false).map(|()| loader::catch_up()),
        Origin::Late if loader::is_injected() => match loader::in_first_copy(c"ljprof_attach") {
            Some(entry) => FIRST_COPYS_ENTRY.store(entry, Relaxed),
            None => rebinding::begin(),
        },
        Origin::Late if life::start(Origin::Late, false).is_ok() => {
            let _ = come_by_dlopen()
                .inspect_err(|reason| log::warn!("this process is not profiled: {reason}"));
        }
        Origin::Late => {}
    }
}

fn prepare() -> Result<(), String> {
    patch::defer();
    rebinding::patch_sigaction().map(|()| loader::catch_up())
}

fn commit(places: &[u64]) -> Result<bool, String> {
    patch::commit(places).inspect(|&is_done| _ = is_done.then(life::share_signals))
}

fn come_by_dlopen() -> Result<(), String> {
    let (callers, deadline) = (calling_vms(), Instant::now() + PATIENCE);
    rebinding::begin();
    prepare()?;
    // A thread that sleeps is within no function's first instructions.
    while !others_are_asleep() && Instant::now() < deadline {
        std::thread::yield_now();
    }
    if Instant::now() >= deadline && !callers.is_empty() {
        return Err("its other threads never all sleep, so it cannot be patched from within; use `ljprof attach`".into());
    }
    commit(&[])?;
    let Some(innermost) = callers.first() else { return Ok(()) };
    let main_threads: Vec<_> = callers.iter().map(|call| call.vm.main_thread).collect();
    threads::run_ours(|| adoption::adopt(&main_threads)).transpose()?;
    let state = State::at(innermost.coroutine);
    // SAFETY: that coroutine has called `dlopen`. With a trace between, it must not be used.
    if let Some(vm) = unsafe { vms::of_state(state) }
        && vm.heap(&OnePage::default()).activity(vm.global) == Some(Activity::C)
        && vm.lacks_modules.take()
    {
        lua::install(vm, state, true);
    }
    Ok(())
}

fn calling_vms() -> Vec<census::Call> {
    const DEPTH: u64 = 32 << 10;
    let (memory, start) = (OnePage::default(), arch::registers().sp);
    let words = (start..start + DEPTH).step_by(8).map_while(|at| memory.array::<8>(at));
    census::calls_on(&memory, start, &Vec::from_iter(words.flatten()))
}

fn others_are_asleep() -> bool {
    let own = local::thread_id().to_string();
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.filter(|it| it.file_name() != *own).all(|thread| {
        let status = std::fs::read(thread.path().join("stat")).unwrap_or_default();
        status.rsplit(|&byte| byte == b')').next().is_none_or(|rest| !rest.starts_with(b" R"))
    })
}

/// See [`ljprof_core::attach`].
///
/// # Safety
/// There must be so many words, and the other threads must be as the step requires.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn ljprof_attach(step: u64, words: *const u64, count: usize) -> u64 {
    if !IS_LOADED.load(Relaxed) {
        return c"it has failed to load the library before, and has kept a part of it".as_ptr()
            as u64;
    }
    let first = FIRST_COPYS_ENTRY.load(Relaxed);
    if !first.is_null() {
        type Entry = unsafe extern "C" fn(u64, *const u64, usize) -> u64;
        // SAFETY: that is this function in another file.
        return unsafe { std::mem::transmute::<*mut _, Entry>(first)(step, words, count) };
    }
    // SAFETY: the caller vouches for all of it.
    unsafe { take_step(step, std::slice::from_raw_parts(words, count)) }
}

/// # Safety
/// The other threads must be as the step requires.
#[inline(never)]
unsafe fn take_step(step: u64, words: &[u64]) -> u64 {
    let on_our_stack = |work: &dyn Fn() -> Result<(), String>| {
        let thread = threads::current_or_new().filter(|it| Thread::is_in_host(it));
        thread.and_then(|it| it.run(work)).transpose().map(|done| done.is_some())
    };
    let outcome = guard::contain(|| match step {
        PREPARE if SESSION.get().is_some() => Ok(true),
        PREPARE => life::start(Origin::Late, true)
            .map_err(String::from)
            .and_then(|()| prepare())
            .map(|()| true),
        COMMIT => commit(words),
        ADOPT => on_our_stack(&|| adoption::adopt(words)),
        // SAFETY: the caller vouches for it.
        FLUSH => on_our_stack(&|| unsafe { adoption::flush_traces(words) }),
        _ => Err("its library is from an earlier release".into()),
    });
    match outcome {
        Some(Ok(true)) => DONE,
        Some(Ok(false)) => AGAIN,
        Some(Err(reason)) => CString::new(reason).unwrap_or_default().into_raw() as u64,
        None => c"profiling has stopped in it for good; its log says why".as_ptr() as u64,
    }
}

/// What `require("ljprof")` calls, when it has found this file as a C module.
///
/// # Safety
/// Lua must be calling it with this state.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C-unwind" fn luaopen_ljprof(state: State) -> c_int {
    let first = guard::contain_always(|| loader::in_first_copy(c"luaopen_ljprof")).flatten();
    // SAFETY: that is this function in another file, and the caller vouches for the state.
    unsafe {
        first.map_or(lua::OPEN_MODULE, |it| std::mem::transmute::<*mut _, CFunction>(it))(state)
    }
}

//! Stands in for the host's Lua API. Runs on the host's threads.
//!
//! Lua errors unwind through these functions, so none of them calls the original from within
//! `guard::contain`, or holds anything that must be dropped meanwhile.

use crate::pipeline::coverage;
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;

use super::adoption::find_or_open;
use super::hook::{Hook, Replacement, redirect};
use super::{arch, collector, compiler, coroutines, probe};
use crate::hooks::state::{Hooks, Origin};
use crate::registry::context::InVm;
use crate::registry::lua_api::{Libraries, State};
use crate::registry::runtimes::Runtime;
use crate::registry::vms::{self, Vm};
use crate::sources::{code, lifecycle, lua_heap, threads};
use crate::sys::guard;
use crate::sys::patch::Patcher;

pub fn install(runtime: &'static Runtime, hooks: &Hooks) -> Result<(), String> {
    let (api, &Hooks { listener, origin, .. }) = (&runtime.api, hooks);
    let hook = |original| Hook { original, runtime, listener, origin };
    // SAFETY: the object is loaded.
    let mut patcher = unsafe { Patcher::near(runtime.object.code.clone()) }?;
    let [on_entry, on_resume]: [Replacement; 2] = match origin {
        Origin::Late => [on_entry_to_any_vm, on_resume_in_any_vm],
        Origin::Preload => [on_entry, coroutines::on_resume],
    };
    let needed: [(usize, Replacement); _] = [
        (api.load as usize, on_load),
        (api.close as usize, on_close),
        (api.call as usize, on_entry),
        (api.protected_call as usize, on_entry),
        (api.protected_c_call as usize, on_entry),
        (api.resume as usize, on_resume),
    ];
    for (entry, replacement) in needed {
        redirect(&mut patcher, entry as u64, replacement, hook)?;
    }
    if let Some(Libraries::All(open)) = api.libraries {
        redirect(&mut patcher, open as usize as u64, on_open_libraries, hook)?;
    }
    // Without this one, traces only lack their lines.
    if let Some(entry) = arch::find_protected_call(&patcher, api.protected_c_call as usize as u64) {
        let _ = redirect(&mut patcher, entry, compiler::on_protected_call, hook);
    }
    if let Some(entry) = api.new_custom_state {
        let _ = redirect(&mut patcher, entry, on_new_state, hook);
    }
    // A host that has been linked without these cannot call them.
    if let Some(entry) = api.new_coroutine
        && redirect(&mut patcher, entry, coroutines::on_new, hook).is_err()
    {
        coverage::note_gap(
            "a program's own labels do not pass to new coroutines: lua_newthread cannot be patched",
        );
    }
    if let Some(entry) = api.collect
        && redirect(&mut patcher, entry, collector::on_collect, hook).is_err()
    {
        coverage::note_gap("calls of collectgarbage are not timed: lua_gc cannot be patched");
    }
    // Without this one, the allocator hook stays in the chain while it is idle.
    let entry = api.get_allocator as usize as u64;
    let shows_reads = redirect(&mut patcher, entry, on_get_allocator, hook).is_ok();
    patcher.apply().inspect(|()| runtime.shows_allocator_reads.store(shows_reads, SeqCst))
}

unsafe extern "C-unwind" fn on_get_allocator(
    state: State,
    data: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host is making this call on a live state, and it is passed on.
    let (allocator, vm) =
        unsafe { ((hook.original)(state, data, 0, 0, 0), find(state, hook.runtime)) };
    vm.map_or(allocator, lua_heap::shown_allocator)
}

/// Its first argument is no state, but an allocator.
unsafe extern "C-unwind" fn on_new_state(
    allocator: State,
    data: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    let allocator = lua_heap::behind(allocator.address() as usize);
    // SAFETY: the host's own call, with the allocator that it would have without us.
    unsafe { (hook.original)(std::mem::transmute::<usize, State>(allocator), data, 0, 0, 0) }
}

/// A VM can move to a thread that we have not met, and only these calls can take it there.
unsafe extern "C-unwind" fn on_entry(
    state: State,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    hook: &Hook,
) -> usize {
    threads::current_or_new();
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(state, a, b, c, d) }
}

/// As `on_entry`, where a VM may be older than we are.
unsafe extern "C-unwind" fn on_entry_to_any_vm(
    state: State,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host is making this call on a live state.
    if let Some(vm) = unsafe { find_or_adopt(state, hook) }.filter(|vm| vm.lacks_modules.take()) {
        hook.listener.libraries_opened(vm, state, true);
    }
    // SAFETY: the host's own call, passed on.
    unsafe { on_entry(state, a, b, c, d, hook) }
}

unsafe extern "C-unwind" fn on_resume_in_any_vm(
    state: State,
    count: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host is making this call on a live state, and it is passed on.
    unsafe {
        find_or_adopt(state, hook);
        coroutines::on_resume(state, count, 0, 0, 0, hook)
    }
}

/// # Safety
/// As for `find`.
#[inline(always)]
unsafe fn find_or_adopt(state: State, hook: &Hook) -> Option<&'static Vm> {
    // SAFETY: the caller vouches for it.
    unsafe {
        find(state, hook.runtime)
            .or_else(|| threads::run_ours(|| find_or_open(state, hook.runtime, true))?)
    }
}

unsafe extern "C-unwind" fn on_open_libraries(
    state: State,
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host is making this call on a live state.
    let vm = threads::run_ours(|| unsafe { find_or_open(state, hook.runtime, false) });
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(state, 0, 0, 0, 0) };
    if let Some(vm) = vm.flatten() {
        vm.lacks_modules.set(false);
        hook.listener.libraries_opened(vm, state, false);
    }
    0
}

/// A host that picks its own libraries is first seen here.
unsafe extern "C-unwind" fn on_load(
    state: State,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host is making this call on a live state.
    let vm = unsafe { find(state, hook.runtime) }.or_else(|| {
        threads::run_ours(|| {
            probe::note_load();
            // SAFETY: the same.
            unsafe { find_or_open(state, hook.runtime, hook.origin == Origin::Late) }
        })?
    });
    // Some builds have inlined every other call that Lua code can bring on.
    if let Some(vm) = vm.filter(|vm| vm.lacks_modules.take()) {
        hook.listener.libraries_opened(vm, state, true);
    }
    // SAFETY: the host's own call, passed on.
    let status = unsafe { (hook.original)(state, a, b, c, d) };
    if let (0, Some(vm)) = (status as c_int, vm) {
        // SAFETY: the load has succeeded.
        threads::run_exclusive(|exclusive| unsafe { code::note_chunk(vm, state, exclusive) });
    }
    status
}

unsafe extern "C-unwind" fn on_close(
    state: State,
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    let thread = threads::current_or_new();
    // SAFETY: the host is making this call on a live state, and `vm` is not used past it.
    let vm = unsafe {
        // Its finalizers could otherwise make a VM that we have not met known too late.
        if hook.origin == Origin::Late {
            threads::run_ours(|| find_or_open(state, hook.runtime, true));
        }
        find(state, hook.runtime)
    };
    let closing = vm.map(|vm| (vm.global, vm.slot));
    let outer = thread.map(|thread| thread.closing.replace(closing));
    if let Some(vm) = vm {
        hook.listener.vm_closing(vm);
        // Even after a failure of ours, the VM must get its allocator back to free its memory.
        threads::run_ours(|| lifecycle::begin_close(vm))
            .unwrap_or_else(|| _ = lua_heap::remove(vm));
    }
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(state, 0, 0, 0, 0) };
    if let Some((thread, outer)) = thread.zip(outer) {
        thread.closing.set(outer);
    }
    if let Some((_, slot)) = closing {
        // SAFETY: the VM has closed.
        guard::contain(|| unsafe { lifecycle::end_close(slot) });
    }
    0
}

/// # Safety
/// The host must be making a call on this state for as long as the result is used.
unsafe fn find(state: State, runtime: &Runtime) -> Option<&'static Vm> {
    // SAFETY: the caller vouches for both.
    unsafe { vms::by_global(runtime.global_of(state)?, InVm::assume()) }
}

//! Stands in for the calls that make and resume coroutines. Lua errors unwind through them.

use std::ffi::c_int;

use super::hook::Hook;
use crate::registry::context::InVm;
use crate::registry::coroutines;
use crate::registry::lua_api::State;
use crate::registry::threads::Thread;
use crate::registry::vms;
use crate::sources::tasks::{own_labels, requests};
use crate::sources::threads;
use crate::sys::guard;
use crate::sys::pages::Trusted;

const YIELDED: c_int = 1;

pub unsafe extern "C-unwind" fn on_new(
    state: State,
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host's own call, passed on.
    let make = || unsafe { (hook.original)(state, 0, 0, 0, 0) };
    if !coroutines::are_labelled() {
        return make();
    }
    let child = make();
    // SAFETY: the host is making this call on a live state.
    if let Some((thread, vm)) = threads::current_or_new().zip(unsafe { vms::of_state(state) }) {
        thread.run_exclusive(|exclusive| {
            own_labels::inherit((vm, &thread.tasks), exclusive, Some(state.address()), child as u64)
        });
    }
    child
}

pub unsafe extern "C-unwind" fn on_resume(
    state: State,
    count: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host's own call, passed on.
    unsafe {
        match threads::current_or_new().filter(|thread| requests::is_in_handler(thread)) {
            Some(thread) => resume_request(thread, state, count, hook),
            None => (hook.original)(state, count, 0, 0, 0),
        }
    }
}

/// # Safety
/// The host must be making this call.
#[inline(never)]
unsafe fn resume_request(thread: &Thread, state: State, count: usize, hook: &Hook) -> usize {
    // SAFETY: the state is live, and only its header is read.
    let (in_vm, memory) = unsafe { (InVm::assume(), Trusted::new()) };
    // SAFETY: the same.
    let vm = || unsafe { vms::of_state(state) };
    let fresh = || vm().filter(|vm| !vm.heap(&memory).has_yielded(state.address()));
    guard::catch(|| requests::before_resume(thread, in_vm, state.address(), fresh));
    // SAFETY: the host's own call, passed on.
    let status = unsafe { (hook.original)(state, count, 0, 0, 0) };
    guard::catch(|| requests::after_resume(thread, status as c_int == YIELDED));
    status
}

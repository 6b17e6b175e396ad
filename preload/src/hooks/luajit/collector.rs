//! Stands in for `lua_gc`. The error of a finalizer unwinds through it, which leaves the mark
//! set: the collector's own pauses then go unseen until the next call.

use std::ffi::c_int;

use std::sync::atomic::Ordering::Relaxed;

use super::hook::Hook;
use crate::registry::context::InVm;
use crate::registry::lua_api::State;
use crate::registry::threads;
use crate::sources::tasks::pauses;
use crate::sys::guard;

const COLLECT: c_int = 2;
const STEP: c_int = 5;

pub unsafe extern "C-unwind" fn on_collect(
    state: State,
    what: usize,
    data: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the host's own call, passed on.
    let collect = || unsafe { (hook.original)(state, what, data, 0, 0) };
    let Some(thread) = threads::current().filter(|_| matches!(what as c_int, COLLECT | STEP))
    else {
        return collect();
    };
    let began = pauses::begin();
    thread.tasks.is_collecting.store(true, Relaxed);
    let result = collect();
    thread.tasks.is_collecting.store(false, Relaxed);
    // SAFETY: the host is making this call on a live state.
    guard::catch(|| pauses::end(thread, unsafe { InVm::assume() }, began));
    result
}

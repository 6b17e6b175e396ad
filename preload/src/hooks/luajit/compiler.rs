//! Watches the JIT compiler, without the VM events that `jit.dump` needs for itself.
//! Runs on the thread of its VM.
//!
//! LuaJIT makes each step of its recorder a protected call, through `lj_vm_cpcall`.

use std::ffi::c_int;

use ljprof_core::luajit::layout::Compiler;
use ljprof_core::luajit::trace::watch::{Pause, Step, TraceRecorder};

use super::hook::Hook;
use super::probe;
use crate::registry::context::{Exclusive, InVm};
use crate::registry::lua_api::State;
use crate::registry::vms::{self, Vm};
use crate::sources::{jit, threads};
use crate::sys::guard;
use crate::sys::pages::Trusted;

pub(super) unsafe extern "C-unwind" fn on_protected_call(
    state: State,
    function: usize,
    argument: usize,
    step: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    let Some(build) = hook.runtime.known() else {
        // SAFETY: the VM's own call, passed on.
        return unsafe { show_probe(state, function, argument, step, hook) };
    };
    match &build.compiler {
        // SAFETY: as above.
        Some(compiler) if compiler.step == step as u64 => unsafe {
            watch(state, function, argument, compiler, hook)
        },
        // Trace exits and the parser come this way too, and so do some calls within a step.
        // SAFETY: as above.
        _ => unsafe { (hook.original)(state, function, argument, step, 0) },
    }
}

/// # Safety
/// The VM must be making this call.
#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn show_probe(
    state: State,
    function: usize,
    argument: usize,
    step: usize,
    hook: &Hook,
) -> usize {
    // SAFETY: the caller vouches for it.
    let status = unsafe { (hook.original)(state, function, argument, step, 0) };
    guard::contain(|| probe::note_protected_call(state, argument as u64, step as u64));
    status
}

/// It is apart, so that the other calls pass with no frame of ours.
///
/// # Safety
/// The VM must be making this call, for a step of its recorder.
#[inline(never)]
unsafe extern "C-unwind" fn watch(
    state: State,
    function: usize,
    argument: usize,
    compiler: &Compiler,
    hook: &Hook,
) -> usize {
    // SAFETY: the caller vouches for it. It is passed on once in each case.
    let pass_on =
        || unsafe { (hook.original)(state, function, argument, compiler.step as usize, 0) };
    let global = (argument as u64).wrapping_sub(compiler.state);
    // SAFETY: the VM is making this call, with a live state.
    let Some(vm) = vms::by_global(global, unsafe { InVm::assume() }) else {
        return pass_on();
    };
    // SAFETY: the probe has checked the offsets. A moment, a pause and `try_follow` read only the
    // compiler's state and the live frames of the running coroutine.
    let memory = unsafe { Trusted::new() };
    let recorder =
        || TraceRecorder { heap: vm.heap(&memory), compiler, global, thread: state.address() };
    let Some(before) = recorder().moment() else { return pass_on() };
    let pause = Pause::at(&recorder(), before);
    let status = pass_on();
    if let Some(after) = recorder().moment() {
        let step = || Step { pause, before, after, has_failed: status as c_int != 0 };
        // SAFETY: the VM is making this call.
        let try_follow = || unsafe { jit::try_follow(vm, &recorder(), &step()) };
        if !step().is_empty() && guard::catch(try_follow) == Some(None) {
            follow_closely(vm, state, &step());
        }
    }
    status
}

#[inline(never)]
fn follow_closely(vm: &Vm, state: State, step: &Step) -> Option<()> {
    // SAFETY: only `watch` calls this, after a step that this state has made.
    let try_end = |exclusive: &Exclusive| unsafe { jit::try_end(vm, state, step, exclusive) };
    // SAFETY: as above.
    let follow = |exclusive: &Exclusive| unsafe { jit::follow(vm, state, step, exclusive) };
    let thread = threads::current_or_new()?;
    let ended = step.ends_trace().then(|| thread.exclusive_in_place(try_end)?);
    ended.flatten().or_else(|| thread.run_exclusive(follow)?)
}

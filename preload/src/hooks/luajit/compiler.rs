//! Watches the JIT compiler, without the VM events that `jit.dump` needs for itself.
//! Runs on the thread of its VM.
//!
//! LuaJIT makes each step of its recorder a protected call, through `lj_vm_cpcall`.

use std::ffi::c_int;

use ljprof_core::luajit::trace::watch::TraceRecorder;

use super::hook::Hook;
use super::probe;
use crate::registry::context::InVm;
use crate::registry::lua_api::State;
use crate::registry::vms;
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
    // SAFETY: the VM's own call, passed on once in each case.
    let pass_on = || unsafe { (hook.original)(state, function, argument, step, 0) };
    let Some(build) = hook.runtime.known() else {
        let status = pass_on();
        guard::contain(|| probe::note_protected_call(state, argument as u64));
        return status;
    };
    // SAFETY: the VM is making this call, with a live state.
    let (global, in_vm) = unsafe { (hook.runtime.global_of(state), InVm::assume()) };
    let (Some(compiler), Some(global)) = (&build.compiler, global) else {
        return pass_on();
    };
    let Some(vm) = (argument as u64 == global + compiler.state)
        .then(|| vms::by_global(global, in_vm))
        .flatten()
    else {
        return pass_on();
    };
    // SAFETY: a moment is read from the compiler's state, at offsets that the probe has checked.
    let memory = unsafe { Trusted::new() };
    let recorder =
        TraceRecorder { heap: vm.heap(&memory), compiler, global, thread: state.address() };
    let before = recorder.moment();
    let status = pass_on();
    let has_failed = status as c_int != 0;
    if let Some((before, after)) = before.zip(recorder.moment())
        && (has_failed || before.differs(after))
    {
        let after = (!has_failed).then_some(after);
        threads::run_exclusive(|exclusive| jit::follow(vm, state, before, after, exclusive));
    }
    status
}

//! Watches the JIT compiler, without the VM events that `jit.dump` needs for itself.
//! Runs on the thread of its VM.
//!
//! LuaJIT makes each step of its recorder a protected call, through `lj_vm_cpcall`.

use std::ffi::c_int;

use ljprof_core::luajit::trace::watch::{Pause, Step, TraceRecorder};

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
        guard::contain(|| probe::note_protected_call(state, argument as u64, step as u64));
        return status;
    };
    // Trace exits and the parser come this way too, and so do some calls within a step.
    let Some(compiler) = build.compiler.as_ref().filter(|known| known.step == step as u64) else {
        return pass_on();
    };
    // SAFETY: the VM is making this call, with a live state.
    let in_vm = unsafe { InVm::assume() };
    let global = (argument as u64).wrapping_sub(compiler.state);
    let Some(vm) = vms::by_global(global, in_vm) else {
        return pass_on();
    };
    // SAFETY: a moment is read from the compiler's state, at offsets that the probe has checked.
    let memory = unsafe { Trusted::new() };
    let recorder =
        TraceRecorder { heap: vm.heap(&memory), compiler, global, thread: state.address() };
    let before = recorder.moment();
    let pause = before.and_then(|before| Pause::at(&recorder, before));
    let status = pass_on();
    let has_failed = status as c_int != 0;
    if let Some((before, after)) = before.zip(recorder.moment())
        && (has_failed || pause.is_some() || before.differs(after))
    {
        let step = Step { pause, before, after, has_failed };
        threads::run_exclusive(|exclusive| jit::follow(vm, state, step, exclusive));
    }
    status
}

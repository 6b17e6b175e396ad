//! Watches the JIT compiler, without the VM events that `jit.dump` needs for itself.
//! Runs on the thread of its VM.
//!
//! LuaJIT makes each step of its recorder a protected call, through `lj_vm_cpcall`.

use std::ffi::c_int;

use iced_x86::FlowControl;
use ljprof_core::luajit::trace::watch::{Moment, TraceRecorder};

use super::api::State;
use super::hooks::{self, Hook};
use super::patch::Patcher;
use super::probe;
use crate::collector::{self, Message};
use crate::sys::pages::{Pages, Trusted};
use crate::threads;
use crate::vms::{self, Code, Vm};

/// `lj_vm_cpcall` has no public symbol, but `lua_cpcall` calls it, and it opens by saving
/// registers as only the interpreter does.
pub fn find_entry(patcher: &Patcher, lua_cpcall: u64) -> Option<u64> {
    use iced_x86::Register::{R14, R15, RBP, RBX};
    let calls = patcher.instructions(lua_cpcall).take(48);
    let calls = calls.filter(|i| {
        matches!(i.flow_control(), FlowControl::Call | FlowControl::UnconditionalBranch)
    });
    calls.map(|call| call.near_branch_target()).find(|&target| {
        let pushes =
            patcher.instructions(target).filter(|i| i.mnemonic() != iced_x86::Mnemonic::Endbr64);
        pushes.take(4).map(|push| push.op0_register()).eq([RBP, RBX, R15, R14])
    })
}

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
        crate::guard::contain(|| probe::note_protected_call(state, argument as u64));
        return status;
    };
    let (Some(compiler), Some(global)) = (&build.compiler, hooks::find(state, hook.runtime)) else {
        return pass_on();
    };
    let Some(vm) =
        (argument as u64 == global + compiler.state).then(|| vms::by_global(global)).flatten()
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
        threads::run_ours(|| follow(vm, state, before, (!has_failed).then_some(after)));
    }
    status
}

/// `after` is `None` for a step that has failed.
fn follow(vm: &Vm, state: State, before: Moment, after: Option<Moment>) -> Option<()> {
    let compiler = vm.build.compiler.as_ref()?;
    let abort = vm.change_code(|Code { definitions, traces, watcher, pages }| {
        let recorder = TraceRecorder {
            heap: vm.heap::<Pages>(pages),
            compiler,
            global: vm.global,
            thread: state.address(),
        };
        if before.is_between_traces() {
            pages.forget();
        }
        match after {
            Some(after) => watcher.step(&recorder, (before, after), definitions, traces),
            None => return watcher.fail(&recorder, before, definitions),
        }
        None
    })?;
    let builtin = abort.builtin.and_then(|number| vm.build.builtins.get(&number).cloned());
    collector::post(Message::TraceAborted(vm.id, Box::new(abort), builtin));
    Some(())
}

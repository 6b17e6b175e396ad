//! Takes in VMs: a new one as it is first used, and those that are older than we are.
//! Runs on the host's threads, on our own stack.

use std::ffi::c_int;
use std::sync::PoisonError;

use ljprof_core::luajit::census::Place;
use ljprof_core::luajit::definitions::Definitions;

use super::{probe, verdict};
use crate::hooks::state::{HOOKS, Origin};
use crate::registry::context::InVm;
use crate::registry::lua_api::State;
use crate::registry::runtimes::{self, BuildInfo, Runtime};
use crate::registry::vms::{self, Vm};
use crate::sources::snapshots::{self, Unnamed};
use crate::sources::{code, lifecycle};
use crate::sys::pages::OnePage;

/// With more behind us, a VM that is found in memory could be one that is closing.
const REMEMBERED: usize = 2 * vms::SLOTS;

fn build_of(runtime: &'static Runtime) -> Option<&'static BuildInfo> {
    runtime.learn(|| {
        let build = probe::run(runtime).map_err(|reason| verdict::decline(&runtime.object, reason));
        build.ok().inspect(|build| verdict::accept(&runtime.object, build))
    })
}

/// `is_late` if a VM that is new to us may have run already.
///
/// # Safety
/// The host must be making a call on this state for as long as the result is used.
pub unsafe fn find_or_open(
    state: State,
    runtime: &'static Runtime,
    is_late: bool,
) -> Option<&'static Vm> {
    if probe::is_running() {
        return None;
    }
    let (hooks, mut unnamed) = (HOOKS.get()?, Vec::new());
    build_of(runtime)?;
    // SAFETY: the caller vouches for both.
    let (global, in_vm) = unsafe { (runtime.global_of(state)?, InVm::assume()) };
    let vm = vms::by_global(global, in_vm).or_else(|| {
        let mut adopted = (hooks.origin == Origin::Late)
            .then(|| hooks.adopted.lock().unwrap_or_else(PoisonError::into_inner));
        adopted.iter_mut().filter(|it| it.len() < REMEMBERED).for_each(|it| _ = it.insert(global));
        // SAFETY: the same.
        vms::by_global(global, in_vm)
            .or_else(|| unsafe { open(state, runtime, is_late.then_some(&mut unnamed)) })
    });
    snapshots::find_names(unnamed);
    vm
}

/// Takes in the VMs that have been found in memory, by their main threads. Any thread may be
/// running them. Gives the reason if none can be profiled.
pub fn adopt(main_threads: &[u64]) -> Result<(), String> {
    let refusal = || verdict::refusal().unwrap_or("its LuaJIT shows no symbols".into());
    let (hooks, runtime) = HOOKS.get().zip(runtimes::all().next()).ok_or_else(refusal)?;
    // Nothing tells which of several has made a VM, so each waits for its next call.
    if hooks.origin == Origin::Preload || runtimes::all().count() > 1 {
        hooks.listener.vm_found(true);
        return Ok(());
    }
    let objects = build_of(runtime).ok_or_else(refusal)?.layout.objects;
    let (mut adopted, mut unnamed) =
        (hooks.adopted.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
    for place in main_threads.iter().filter_map(|&it| Place::at(&OnePage::default(), it, objects)) {
        // SAFETY: the result is not used. A forked child knows VMs that it has not taken in itself.
        let is_known = vms::by_global(place.global, unsafe { InVm::assume() }).is_some();
        if !is_known && adopted.len() < REMEMBERED && adopted.insert(place.global) {
            // SAFETY: it was live just now, and `lua_close` would first wait for the lock.
            unsafe { open(State::at(place.main_thread), runtime, Some(&mut unnamed)) };
        }
    }
    snapshots::find_names(unnamed);
    Ok(())
}

/// `unnamed` is given for a VM that may have run already.
///
/// # Safety
/// The state must be live for as long as the result is used.
unsafe fn open(
    state: State,
    runtime: &'static Runtime,
    unnamed: Option<&mut Vec<Unnamed>>,
) -> Option<&'static Vm> {
    let (build, is_late) = (runtime.known()?, unnamed.is_some());
    // SAFETY: the caller vouches for the state, and these only read it.
    let (global, registry, in_vm) =
        unsafe { (runtime.global_of(state)?, code::registry_of(runtime, state), InVm::assume()) };
    HOOKS.get()?.listener.vm_found(is_late);
    let earlier = unnamed.map(|unnamed| {
        let mut definitions = Definitions::default();
        definitions.registry = registry;
        unnamed.push(Unnamed {
            global,
            objects: build.layout.objects,
            names: definitions.earlier.clone(),
        });
        definitions
    });
    vms::add(global, runtime, build, earlier, in_vm).inspect(|vm| lifecycle::open(vm, is_late))
}

/// Has each VM drop its traces at its next instruction in the interpreter.
///
/// # Safety
/// No other thread may be running them, or closing them.
pub unsafe fn flush_traces(main_threads: &[u64]) -> Result<(), String> {
    const AT_INSTRUCTIONS: c_int = 8;
    let objects = runtimes::all().find_map(Runtime::known).ok_or("it has no VM")?.layout.objects;
    for place in main_threads.iter().filter_map(|&it| Place::at(&OnePage::default(), it, objects)) {
        let state = State::at(place.main_thread);
        // SAFETY: the caller vouches for the VM, and LuaJIT lets even a signal handler set a hook.
        unsafe {
            let Some(vm) = vms::of_state(state) else { continue };
            let api =
                vm.runtime.api.hooks.as_ref().ok_or("it does not show the symbol lua_sethook")?;
            ((api.get_mask)(state) == 0)
                .then_some(())
                .ok_or("its traces stay: it has a debug hook of its own")?;
            (api.set)(state, Some(flush_once), AT_INSTRUCTIONS, 1);
        }
    }
    Ok(())
}

unsafe extern "C-unwind" fn flush_once(state: State) {
    const FLUSH_ENGINE: c_int = 0x200;
    // SAFETY: the VM is calling its hook with this state.
    unsafe {
        if let Some(api) = vms::of_state(state).and_then(|vm| vm.runtime.api.hooks.as_ref()) {
            (api.set)(state, None, 0, 0);
            (api.set_mode)(state, 0, FLUSH_ENGINE);
        }
    }
}

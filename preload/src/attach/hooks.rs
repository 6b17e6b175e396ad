//! Stands in for the host's Lua API. Runs on the host's threads.
//!
//! Lua errors unwind through these functions, so none of them calls the original from within
//! `guard::contain`, or holds anything that must be dropped meanwhile.

use std::ffi::c_int;

use ljprof_core::luajit::heap::{Callee, Heap};

use super::api::State;
use super::patch::Patcher;
use super::{Runtime, probe};
use crate::sys::pages::Trusted;
use crate::vms::{self, Vm};
use crate::{guard, process, threads};

/// Every function that we hook takes a state and at most four more words, and gives one at most.
/// Only the low half of a result that is an `int` means anything.
type Original = unsafe extern "C-unwind" fn(State, usize, usize, usize, usize) -> usize;
type Replacement = unsafe extern "C-unwind" fn(State, usize, usize, usize, usize, &Hook) -> usize;

pub(super) struct Hook {
    pub original: Original,
    pub runtime: &'static Runtime,
}

pub fn install(runtime: &'static Runtime) -> Result<(), String> {
    let api = &runtime.api;
    // SAFETY: the object is loaded.
    let mut patcher = unsafe { Patcher::near(runtime.object.code.clone()) }?;
    let hooks: [(usize, Replacement); _] = [
        (api.open_libraries as usize, on_open_libraries),
        (api.load as usize, on_load),
        (api.close as usize, on_close),
        (api.call as usize, on_entry),
        (api.protected_call as usize, on_entry),
        (api.protected_c_call as usize, on_entry),
        (api.resume as usize, on_entry),
    ];
    for (entry, replacement) in hooks {
        redirect(&mut patcher, entry as u64, replacement, runtime)?;
    }
    // Without this one, traces only lack their lines.
    if let Some(entry) = super::compiler::find_entry(&patcher, api.protected_c_call as usize as u64)
    {
        let _ = redirect(&mut patcher, entry, super::compiler::on_protected_call, runtime);
    }
    if let Some(entry) = api.new_custom_state {
        let _ = redirect(&mut patcher, entry, on_new_state, runtime);
    }
    patcher.apply()
}

fn redirect(
    patcher: &mut Patcher,
    entry: u64,
    replacement: Replacement,
    runtime: &'static Runtime,
) -> Result<(), String> {
    let moved = patcher.move_entry(entry)?;
    // SAFETY: this code runs the function whole, which ignores the arguments that it lacks.
    let original = unsafe { std::mem::transmute::<u64, Original>(moved) };
    let hook: *const Hook = Box::leak(Box::new(Hook { original, runtime }));
    patcher.redirect(entry, replacement as usize as u64, hook as u64);
    Ok(())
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
    let allocator = crate::allocator::behind(allocator.address() as usize);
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

unsafe extern "C-unwind" fn on_open_libraries(
    state: State,
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    hook: &Hook,
) -> usize {
    let vm = threads::run_ours(|| attach(state, hook.runtime));
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(state, 0, 0, 0, 0) };
    vm.flatten().inspect(|vm| crate::lua::install(vm, state));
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
    let vm = threads::run_ours(|| {
        probe::note_load();
        attach(state, hook.runtime)
    });
    // SAFETY: the host's own call, passed on.
    let status = unsafe { (hook.original)(state, a, b, c, d) };
    if let (0, Some(Some(vm))) = (status as c_int, vm) {
        threads::run_ours(|| note_chunk(vm, state));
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
    let vm = find(state, hook.runtime).and_then(vms::by_global);
    let outer = thread.map(|thread| thread.closing.replace(vm));
    if let Some(vm) = vm {
        crate::tarantool::on_close(vm);
        // Even after a failure of ours, the VM must get its allocator back to free its memory.
        threads::run_ours(|| vms::begin_close(vm, state))
            .unwrap_or_else(|| crate::allocator::remove(vm, state));
    }
    // SAFETY: the host's own call, passed on.
    unsafe { (hook.original)(state, 0, 0, 0, 0) };
    if let Some((thread, outer)) = thread.zip(outer) {
        thread.closing.set(outer);
    }
    if let Some(slot) = vm.map(|vm| vm.slot) {
        guard::contain(|| vms::end_close(slot));
    }
    0
}

/// The global state of a live `state`.
pub(super) fn find(state: State, runtime: &Runtime) -> Option<u64> {
    // SAFETY: the host is using this state, and only its header is read.
    let memory = unsafe { Trusted::new() };
    Heap { memory: &memory, layout: &runtime.known()?.layout }.global_of(state.address())
}

fn attach(state: State, runtime: &'static Runtime) -> Option<&'static Vm> {
    if probe::is_running() {
        return None;
    }
    let build = runtime.learn()?;
    let global = find(state, runtime)?;
    vms::by_global(global).or_else(|| {
        process::on_first_vm();
        threads::announce_current();
        vms::open(state, global, runtime, build);
        vms::by_global(global)
    })
}

/// The chunk is on top of the stack.
fn note_chunk(vm: &Vm, state: State) {
    vms::code_changed();
    // SAFETY: the state is live.
    let function = unsafe { (vm.runtime.api.to_pointer)(state, -1) } as u64;
    // SAFETY: the function has just been loaded, and the probe has checked the layout.
    let memory = unsafe { Trusted::new() };
    let heap = vm.heap(&memory);
    if let Some(Callee::Lua { proto }) = heap.callee(function) {
        vm.change_code(|code| {
            code.definitions.add(heap.proto(proto));
            code.pages.forget();
            code.definitions.prune(vm.heap(&code.pages));
        });
    }
}

//! Notes the names of functions as their code is loaded. Runs on the thread of its VM.

use ljprof_core::luajit::heap::Callee;

use crate::registry::context::Exclusive;
use crate::registry::lua_api::State;
use crate::registry::vms::{self, Vm};
use crate::sys::pages::Trusted;

/// # Safety
/// A chunk must just have been loaded, to the top of this state's stack.
pub unsafe fn note_chunk(vm: &Vm, state: State, exclusive: &Exclusive) {
    // SAFETY: the state is live.
    let function = unsafe { (vm.runtime.api.to_pointer)(state, -1) } as u64;
    // SAFETY: the function is alive, and the probe has checked the layout.
    let memory = unsafe { Trusted::new() };
    let heap = vm.heap(&memory);
    if let Some(Callee::Lua { proto }) = heap.callee(function) {
        vm.change_code(exclusive, |code| {
            code.definitions.add(heap.proto(proto));
            code.pages.forget();
            code.definitions.prune(vm.heap(&code.pages));
        });
    }
    // Last, since another thread's walk can come at any point before.
    vms::code_changed();
}

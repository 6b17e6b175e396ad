//! Notes the names of functions as their code is loaded, and the working directory. Runs on the
//! thread of its VM.

use std::os::unix::ffi::OsStrExt;

use ljprof_core::event::ChunkLoad;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Callee;
use ljprof_core::luajit::proto::Proto;

use crate::pipeline;
use crate::registry::context::Exclusive;
use crate::registry::epochs;
use crate::registry::lua_api::State;
use crate::registry::runtimes::Runtime;
use crate::registry::vms::Vm;
use crate::sys::pages::Trusted;

const REGISTRY_INDEX: libc::c_int = -10_000;

/// # Safety
/// The state must be live.
pub unsafe fn registry_of(runtime: &Runtime, state: State) -> u64 {
    // SAFETY: the caller vouches for it, and this changes nothing.
    unsafe { (runtime.api.to_pointer)(state, REGISTRY_INDEX) as u64 }
}

/// # Safety
/// A chunk must just have been loaded, to the top of this state's stack.
pub unsafe fn note_chunk(vm: &Vm, state: State, exclusive: &Exclusive) {
    // SAFETY: the state is live.
    let function = unsafe { (vm.runtime.api.to_pointer)(state, -1) } as u64;
    // SAFETY: as above.
    let registry = unsafe { registry_of(vm.runtime, state) };
    // SAFETY: the function is alive, and the probe has checked the layout.
    let memory = unsafe { Trusted::new() };
    let heap = vm.heap(&memory);
    if let Some(Callee::Lua { proto }) = heap.callee(function) {
        note_directory(heap.proto(proto));
        vm.change_code(exclusive, |code| {
            code.definitions.registry = registry;
            code.definitions.add(heap.proto(proto));
            if code.definitions.is_worth_pruning() {
                code.pages.forget();
                code.definitions.prune(vm.heap(&code.pages));
            }
        });
    }
    // Last, since another thread's walk can come at any point before.
    epochs::code_changed(vm.slot);
}

/// A relative name means a file only along with the directory that the host is in just now.
fn note_directory(proto: Proto<impl Memory>) -> Option<()> {
    let (start, length) = proto.heap.string(proto.chunk()?)?;
    let byte = |index: usize| proto.heap.memory.u8(start + index as u64);
    let is_path = (2..=libc::PATH_MAX as usize).contains(&length) && byte(0)? == b'@';
    if is_path && byte(1)? != b'/' {
        let chunk = (0..length).map(byte).collect::<Option<_>>()?;
        let directory = std::env::current_dir().ok()?.as_os_str().as_bytes().into();
        pipeline::note_load(&ChunkLoad { chunk, directory });
    }
    Some(())
}

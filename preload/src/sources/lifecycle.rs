//! Starts and ends every source's work on a VM. Runs on that VM's thread, on our own stack.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ljprof_core::luajit::walk::VmSlot;

use super::{cpu, jit, lua_heap, snapshots};
use crate::pipeline::{News, PIPELINE, VmSource};
use crate::registry::vms::{self, Vm};
use crate::registry::{threads, visits};
use crate::sys::log;
use crate::sys::pages::OnePage;

/// `is_late` if the VM may have run before we saw it.
pub fn open(vm: &Vm, is_late: bool) {
    snapshots::set_aside();
    lua_heap::install(vm);
    announce(vm, is_late);
}

fn announce(vm: &Vm, is_late: bool) {
    let Some(pipeline) = PIPELINE.get().filter(|pipeline| pipeline.is_running()) else { return };
    threads::current().inspect(|thread| cpu::watch(thread));
    if !pipeline.has_room() {
        static SAID: AtomicBool = AtomicBool::new(false);
        if !SAID.swap(true, Relaxed) {
            log::warn!(
                "VMs open faster than ljprof can follow; the memory of some is not recorded"
            );
        }
        return;
    }
    let (version, control) = (vm.build.version.clone(), lua_heap::connect(vm, pipeline));
    let jit = jit::connect(vm);
    pipeline.tell(News::VmOpened(VmSource { id: vm.id, version, is_late, control, jit }));
}

/// Ends a VM's part in every recording. Its finalizers are yet to run.
pub fn begin_close(vm: &Vm) {
    snapshots::wait_for_freezing();
    if threads::current().is_some_and(|thread| thread.tasks.suspensions().next().is_some()) {
        PIPELINE.get().inspect(|pipeline| pipeline.report_open_waits());
    }
    let last_look = vm.heap(&OnePage::default()).gc_state(vm.global);
    jit::disconnect(vm);
    if lua_heap::remove(vm) {
        PIPELINE.get().inspect(|pipeline| pipeline.close_vm(vm.id, last_look));
    }
}

/// Frees what `begin_close` has left.
///
/// # Safety
/// As for [`vms::remove`].
pub unsafe fn end_close(slot: VmSlot) {
    // SAFETY: the VM is gone, so nothing calls its allocator, and the caller vouches for the rest.
    unsafe {
        lua_heap::release(slot);
        vms::remove(slot);
    }
}

/// Lets go of the rings and timers of the parent's session, which nobody reads here.
///
/// # Safety
/// This must be the only thread of a forked child.
pub unsafe fn leave_parent() {
    threads::leave_parent();
    visits::forget_visitor();
    // SAFETY: the caller vouches for it.
    for vm in unsafe { vms::all() } {
        lua_heap::abandon(vm);
        jit::abandon(vm);
        vm.code_lock.forget_readers();
    }
}

/// Tells a forked child's pipeline of what it inherits.
///
/// # Safety
/// As for [`leave_parent`], but for threads of ours.
pub unsafe fn adopt_inherited() {
    threads::current().inspect(|thread| cpu::watch(thread));
    // SAFETY: our own threads close no VM.
    unsafe { vms::all() }.for_each(|vm| announce(vm, true));
}

//! Puts a VM's hook in place, takes it away, and lets the pipeline steer it in between.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::{GcState, Heap};
use ljprof_core::luajit::layout::Layout;
use ljprof_core::luajit::walk::VmSlot;

use super::chain;
use super::entries::reconfiguring;
use super::hook::{Entry, Hook};
use crate::pipeline::{Demand, Pipeline, VmControl};
use crate::registry::vms::Vm;
use crate::sys::guard;
use crate::sys::pages::OnePage;

/// Whether the VM's memory is still there. It is held while another thread uses that.
type IsOpen = Arc<Mutex<bool>>;

struct Remote {
    hook: &'static Hook,
    layout: &'static Layout,
    global: u64,
    is_open: IsOpen,
}

impl VmControl for Remote {
    fn set_demand(&self, demand: Demand) {
        let Some(_held) = self.is_open.lock().ok().filter(|is_open| **is_open) else { return };
        if self.hook.demand.swap(demand.pack(), SeqCst) == demand.pack() {
            return;
        }
        self.hook.entry.store(reconfiguring as Entry as usize, SeqCst);
        let address = self.global + self.layout.global.allocator();
        // A host can drop a VM's memory without closing it.
        if OnePage::default().u64(address).is_some() {
            // SAFETY: the VM cannot close while the lock is held.
            self.hook.step_in(unsafe { chain::pointer_at(address) });
        }
    }

    fn gc_state(&self) -> Option<GcState> {
        let _held = self.is_open.lock().ok().filter(|is_open| **is_open)?;
        Heap { memory: &OnePage::default(), layout: self.layout }.gc_state(self.global)
    }

    fn beats(&self) -> u64 {
        self.hook.beats.load(SeqCst)
    }
}

/// For the thread that is running the VM.
fn allocator_of(vm: &Vm) -> &AtomicUsize {
    // SAFETY: a `Vm` is to be had only while it is open.
    unsafe { chain::pointer_at(chain::address_in(vm)) }
}

fn make_idle(hook: &Hook) {
    hook.demand.store(Demand::default().pack(), SeqCst);
    hook.pass_calls_on();
}

pub fn install(vm: &Vm) {
    let (hook, pointer) = (Hook::of(vm.slot), allocator_of(vm));
    let original = chain::behind(pointer.load(SeqCst));
    let has_shortcuts = vm.runtime.shows_allocator_reads.load(SeqCst);
    hook.original.store(original, SeqCst);
    hook.has_shortcuts.store(has_shortcuts, SeqCst);
    hook.is_known.store(!has_shortcuts, SeqCst);
    make_idle(hook);
    pointer.store(if has_shortcuts { original } else { hook.thunk() }, SeqCst);
}

/// Has the VM record what `pipeline` needs of a new one.
pub fn connect(vm: &Vm, pipeline: &Pipeline) -> Box<dyn VmControl> {
    let is_open = vm.attached.add(Box::new(IsOpen::new(true.into()))).clone();
    let remote =
        Remote { hook: Hook::of(vm.slot), layout: &vm.build.layout, global: vm.global, is_open };
    remote.set_demand(pipeline.first_demand());
    Box::new(remote)
}

/// What `lua_getallocf` is to give. A wrapper that calls it leads to us, whatever is recorded later.
pub fn shown_allocator(vm: &Vm) -> usize {
    let hook = Hook::of(vm.slot);
    if !hook.is_known.load(SeqCst) {
        // The pipeline may be stepping in for the first time, and choosing what to stand before.
        let _held = guard::contain(|| vm.attached.get::<IsOpen>().map(|is_open| is_open.lock()));
        hook.is_known.store(true, SeqCst);
    }
    let allocator = allocator_of(vm).load(SeqCst);
    if hook.is_first(allocator) && !vm.is_closing() { hook.thunk() } else { allocator }
}

/// For a forked child. The recorder's reader is in the parent, and its state may be half-changed,
/// by a thread that is gone.
pub fn abandon(vm: &Vm) {
    let hook = Hook::of(vm.slot);
    make_idle(hook);
    hook.recorder.store(std::ptr::null_mut(), SeqCst);
    // It steps out of the chain, if the VM ever runs here.
    hook.entry.store(reconfiguring as Entry as usize, SeqCst);
    vm.attached.add(Box::new(IsOpen::default()));
}

/// Returns when the pipeline has let go of the VM's memory. False if it never knew the VM.
pub fn remove(vm: &Vm) -> bool {
    let was_connected = vm.attached.get::<IsOpen>().is_some_and(|is_open| {
        std::mem::take(&mut *is_open.lock().unwrap_or_else(PoisonError::into_inner))
    });
    let hook = Hook::of(vm.slot);
    // The host may have wrapped the thunk, which then stays in use until the VM has closed.
    hook.pass_calls_on();
    vm.begin_close();
    // LuaJIT releases its arena only if it finds its own allocator in place.
    hook.step_out(allocator_of(vm));
    was_connected
}

/// # Safety
/// The VM must be gone.
pub unsafe fn release(slot: VmSlot) {
    let recorder = Hook::of(slot).recorder.swap(std::ptr::null_mut(), SeqCst);
    if !recorder.is_null() {
        // SAFETY: the hook leaked this box, and is called no more.
        drop(unsafe { Box::from_raw(recorder) });
    }
}

//! Puts a VM's hook in place, takes it away, and lets the pipeline steer it in between.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use ljprof_core::luajit::heap::{GcState, Heap};
use ljprof_core::luajit::layout::Layout;
use ljprof_core::luajit::walk::VmSlot;

use super::entries::reconfiguring;
use super::hook::{self, Entry, Hook};
use crate::pipeline::{Demand, Pipeline, VmControl};
use crate::registry::lua_api::State;
use crate::registry::vms::Vm;
use crate::sys::pages::OnePage;

/// Whether the VM's memory is still there. It is held while another thread reads that.
type IsOpen = Arc<Mutex<bool>>;

struct Remote {
    hook: &'static Hook,
    layout: &'static Layout,
    global: u64,
    is_open: IsOpen,
}

impl VmControl for Remote {
    fn set_demand(&self, demand: Demand) {
        set_demand(self.hook, demand);
    }

    fn gc_state(&self) -> Option<GcState> {
        let _held = self.is_open.lock().ok().filter(|is_open| **is_open)?;
        Heap { memory: &OnePage::default(), layout: self.layout }.gc_state(self.global)
    }

    fn beats(&self) -> u64 {
        self.hook.beats.load(SeqCst)
    }
}

fn set_demand(hook: &Hook, demand: Demand) {
    if hook.demand.swap(demand.pack(), SeqCst) != demand.pack() {
        hook.entry.store(reconfiguring as Entry as usize, SeqCst);
    }
}

fn make_idle(hook: &Hook) {
    hook.demand.store(Demand::default().pack(), SeqCst);
    hook.entry.store(hook.original.load(Relaxed), SeqCst);
}

pub fn install(vm: &Vm, state: State) {
    let (api, hook) = (&vm.runtime.api, Hook::of(vm.slot));
    // SAFETY: the state is live, and this thread is running it.
    let (original, data) = unsafe { api.allocator(state) };
    hook.original.store(hook::behind(original as usize), SeqCst);
    make_idle(hook);
    // SAFETY: the hook is ready, and passes `data` on.
    unsafe { (api.set_allocator)(state, hook::thunk(vm.slot), data) };
}

/// Has the VM record what `pipeline` needs of a new one.
pub fn connect(vm: &Vm, pipeline: &Pipeline) -> Box<dyn VmControl> {
    let hook = Hook::of(vm.slot);
    set_demand(hook, pipeline.first_demand());
    let is_open = vm.attached.add(Box::new(IsOpen::new(true.into()))).clone();
    Box::new(Remote { hook, layout: &vm.build.layout, global: vm.global, is_open })
}

/// Returns when the pipeline has stopped reading the VM's memory. False if it never knew the VM.
pub fn disconnect(vm: &Vm) -> bool {
    vm.attached.get::<IsOpen>().is_some_and(|is_open| {
        std::mem::take(&mut *is_open.lock().unwrap_or_else(PoisonError::into_inner))
    })
}

/// For a forked child. The recorder's reader is in the parent, and its state may be half-changed,
/// by a thread that is gone.
pub fn abandon(vm: &Vm) {
    let hook = Hook::of(vm.slot);
    make_idle(hook);
    hook.recorder.store(std::ptr::null_mut(), SeqCst);
    vm.attached.add(Box::new(IsOpen::default()));
}

/// LuaJIT releases its arena only if it finds its own allocator in place.
pub fn remove(vm: &Vm, state: State) {
    let (api, hook) = (&vm.runtime.api, Hook::of(vm.slot));
    // The host may have wrapped the thunk, which then stays in use until the VM has closed.
    hook.entry.store(hook.original.load(Relaxed), SeqCst);
    vm.begin_close();
    // SAFETY: the state is live, and gets back the allocator that it had.
    unsafe {
        let (current, data) = api.allocator(state);
        if current as usize == hook::thunk(vm.slot) as usize {
            (api.set_allocator)(state, hook.original(), data);
        }
    }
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

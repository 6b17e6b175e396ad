//! What a VM's thunk leads to: its entry, its countdown and its recorder.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU64, AtomicUsize};

use ljprof_core::luajit::walk::VmSlot;

use super::recorder::{Call, Recorder};
use crate::pipeline::Demand;
use crate::registry::context::InVm;
use crate::registry::lua_api::Allocator;
use crate::registry::vms::{self, SLOTS, Vm};
use crate::sources::threads;
use crate::sys::guard;

/// What the thunk and the stub read is in the first cache line.
#[repr(C, align(64))]
pub struct Hook {
    /// First, where the thunk jumps through it.
    pub entry: AtomicUsize,
    pub original: AtomicUsize,
    /// The bytes that may be allocated before the stub must stop a call.
    pub countdown: AtomicI64,
    /// The recorder's filter of sampled blocks.
    pub filter: AtomicPtr<u64>,
    pub filter_mask: AtomicUsize,
    pub demand: AtomicU64,
    /// How often the recorder has been called.
    pub beats: AtomicU64,
    /// Null, or a box that only the VM's thread uses.
    pub recorder: AtomicPtr<RefCell<Recorder>>,
    /// Whether the VM may skip the thunk, which takes our hook on `lua_getallocf`.
    pub has_shortcuts: AtomicBool,
    /// Whether the host may have got hold of the thunk or the stub.
    pub is_known: AtomicBool,
}

pub type Entry =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, usize, usize, &Hook) -> *mut c_void;

// SAFETY: all zeros is a valid value of every atomic.
pub static HOOKS: [Hook; SLOTS] = unsafe { std::mem::zeroed() };

/// A filter that stops every block.
static FULL_FILTER: u64 = u64::MAX;

impl Hook {
    pub fn of(slot: VmSlot) -> &'static Self {
        &HOOKS[usize::from(slot)]
    }

    #[inline(always)]
    pub fn original(&self) -> Allocator {
        // SAFETY: `install` stored an allocator here before the thunk could be called.
        unsafe { std::mem::transmute::<usize, Allocator>(self.original.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn slot(&self) -> usize {
        (std::ptr::from_ref(self) as usize - HOOKS.as_ptr() as usize) / size_of::<Self>()
    }

    #[inline(always)]
    pub fn vm<'a>(&self, in_vm: InVm<'a>) -> Option<&'a Vm> {
        vms::get(self.slot() as VmSlot, in_vm)
    }

    #[inline(always)]
    fn recorder<'a>(&self, _: InVm<'a>) -> Option<&'a RefCell<Recorder>> {
        // SAFETY: it is freed only once its VM has closed.
        unsafe { self.recorder.load(Relaxed).as_ref() }
    }

    /// Runs the recorder, and takes over what it has changed.
    #[inline(always)]
    pub fn record<T>(
        &self,
        in_vm: InVm,
        work: impl FnOnce(&mut Recorder, &Call) -> T,
    ) -> Option<T> {
        let (thread, vm) = (threads::current_or_new()?, self.vm(in_vm)?);
        thread.detour(in_vm, |context| {
            let mut recorder = self.recorder(in_vm)?.try_borrow_mut().ok()?;
            if recorder.is_sampling_only() {
                recorder.countdown = self.countdown.load(Relaxed);
            }
            let result = work(&mut recorder, &Call { vm, thread, context });
            self.follow(&recorder);
            Some(result)
        })?
    }

    /// Counts a call that the stub has stopped, if there is nothing to record of it. That spares
    /// most of them the change of stacks.
    #[inline(always)]
    pub fn lets_pass(&self, in_vm: InVm, block: u64, size: u64) -> bool {
        let pass = || {
            let mut recorder = self.recorder(in_vm)?.try_borrow_mut().ok()?;
            recorder.countdown = self.countdown.load(Relaxed);
            recorder.let_pass(self.vm(in_vm)?, block, size).then(|| self.follow(&recorder))
        };
        guard::catch(pass).flatten().is_some()
    }

    /// # Safety
    /// The entry must be `recalling`, and the result must be dropped before the next `record`.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "only the VM's own thread calls its allocator")]
    pub unsafe fn recorder_unchecked(&self) -> &mut Recorder {
        // SAFETY: `configure` stored it before that entry, and it lives as long as its VM.
        unsafe { (*self.recorder.load(Relaxed)).get_mut() }
    }

    #[inline(always)]
    fn follow(&self, recorder: &Recorder) {
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
        if !recorder.is_sampling_only() {
            return self.stop_every_call();
        }
        let filter = recorder.tracked.filter();
        self.countdown.store(recorder.countdown, Relaxed);
        self.filter.store(filter.as_ptr().cast_mut(), Relaxed);
        self.filter_mask.store(size_of_val(filter) - 1, Relaxed);
    }

    /// Has the stub leave all calls to the entry. A host whose `lua_getallocf` is inlined can
    /// hold the stub's address, and call that at any time.
    #[inline(always)]
    fn stop_every_call(&self) {
        self.countdown.store(0, Relaxed);
        self.filter_mask.store(0, Relaxed);
        self.filter.store((&raw const FULL_FILTER).cast_mut(), Relaxed);
    }

    /// Has every call go straight to the allocator.
    pub fn pass_calls_on(&self) {
        self.stop_every_call();
        self.entry.store(self.original.load(Relaxed), SeqCst);
    }

    /// Readies the recorder for `demand`, and makes one if that needs it.
    pub fn configure(&self, in_vm: InVm, demand: Demand) -> Option<()> {
        let vm = self.vm(in_vm).filter(|vm| !vm.is_closing())?;
        if self.recorder(in_vm).is_none() && demand != Demand::default() {
            let recorder = Box::new(RefCell::new(Recorder::new(vm)?));
            self.recorder.store(Box::into_raw(recorder), Relaxed);
        }
        if let Some(recorder) = self.recorder(in_vm) {
            let mut recorder = recorder.try_borrow_mut().ok()?;
            recorder.configure(demand, vm);
            self.follow(&recorder);
        }
        Some(())
    }
}

//! What a VM's thunk leads to: its entry, its countdown and its recorder.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU64, AtomicUsize};

use ljprof_core::luajit::walk::VmSlot;

use super::recorder::{Call, Recorder};
use crate::pipeline::Demand;
use crate::registry::context::InVm;
use crate::registry::lua_api::Allocator;
use crate::registry::vms::{self, SLOTS, Vm};
use crate::sources::threads;
use crate::sys::arch::{self, THUNK_SIZE};

/// What the thunk and the sampling entry read, in one cache line.
#[repr(C, align(64))]
pub struct Hook {
    /// First, where the thunk jumps through it.
    pub entry: AtomicUsize,
    pub original: AtomicUsize,
    /// The bytes that may be allocated before the recorder must be called.
    pub countdown: AtomicI64,
    /// The recorder's filter of sampled blocks.
    pub filter: AtomicPtr<u64>,
    pub filter_mask: AtomicUsize,
    pub demand: AtomicU64,
    /// How often the recorder has been called.
    pub beats: AtomicU64,
    /// Null, or a box that only the VM's thread uses.
    pub recorder: AtomicPtr<RefCell<Recorder>>,
}

pub type Entry =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, usize, usize, &Hook) -> *mut c_void;

// SAFETY: all zeros is a valid value of every atomic.
static HOOKS: [Hook; SLOTS] = unsafe { std::mem::zeroed() };

arch::thunks!(HOOKS: [Hook; SLOTS]);

pub fn thunk(slot: VmSlot) -> Allocator {
    unsafe extern "C" {
        static ljprof_thunks: u8;
    }
    let address = &raw const ljprof_thunks as usize + usize::from(slot) * THUNK_SIZE;
    // SAFETY: each slot has a thunk, which passes an allocator's arguments on.
    unsafe { std::mem::transmute::<usize, Allocator>(address) }
}

/// The allocator behind a thunk. A host can hand one VM's allocator to another, which must not
/// then call the first one's hook: from another thread, or after the first has closed.
pub fn behind(allocator: usize) -> usize {
    let slot = allocator.wrapping_sub(thunk(0) as usize) / THUNK_SIZE;
    HOOKS.get(slot).map_or(allocator, |hook| hook.original.load(SeqCst))
}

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
    pub fn vm<'a>(&self, in_vm: InVm<'a>) -> Option<&'a Vm> {
        let offset = std::ptr::from_ref(self) as usize - HOOKS.as_ptr() as usize;
        vms::get((offset / size_of::<Self>()) as VmSlot, in_vm)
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
            recorder.countdown = self.countdown.load(Relaxed);
            let result = work(&mut recorder, &Call { vm, thread, context });
            self.follow(&recorder);
            Some(result)
        })?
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
        let filter = recorder.tracked.filter();
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
        self.countdown.store(recorder.countdown, Relaxed);
        self.filter.store(filter.as_ptr().cast_mut(), Relaxed);
        self.filter_mask.store(filter.len() - 1, Relaxed);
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

//! The allocator hook. Runs on the thread of its VM, within every allocation.
//!
//! It is installed once and never swapped, since hosts wrap the allocator too. What the VM calls is
//! a two-instruction thunk, which jumps to whichever entry the recordings need: while none does,
//! that is the host's own allocator. The allocator's data pointer stays the host's.

mod entries;
mod recorder;
mod tracked;

use std::arch::global_asm;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU64, AtomicUsize};

use ljprof_core::luajit::walk::VmSlot;

use self::entries::{recalling, reconfiguring, sampling};
pub use self::recorder::{HEARTBEAT, Recorder};
use crate::attach::api::{Allocator, State};
use crate::threads::{self, Thread};
use crate::vms::{self, SLOTS, Vm};

/// Which allocations the recordings need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub every: bool,
    /// Whether the allocations that are not sampled need more than their innermost frame.
    pub whole_stacks: bool,
    /// The mean bytes between samples; 0 for no sampling.
    pub interval: u64,
}

impl Demand {
    fn pack(self) -> u64 {
        self.interval.min(u64::MAX >> 2) << 2
            | u64::from(self.whole_stacks) << 1
            | u64::from(self.every)
    }

    fn unpack(bits: u64) -> Self {
        Self { every: bits & 1 != 0, whole_stacks: bits & 2 != 0, interval: bits >> 2 }
    }
}

/// What the thunk and the sampling entry read, in one cache line.
#[repr(C, align(64))]
struct Hook {
    /// First, where the thunk jumps through it.
    entry: AtomicUsize,
    original: AtomicUsize,
    /// The bytes that may be allocated before the recorder must be called.
    countdown: AtomicI64,
    /// The recorder's filter of sampled blocks.
    filter: AtomicPtr<u64>,
    filter_mask: AtomicUsize,
    demand: AtomicU64,
    /// How often the recorder has been called.
    beats: AtomicU64,
    recorder: AtomicPtr<Recorder>,
}

type Entry =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, usize, usize, &Hook) -> *mut c_void;

// SAFETY: all zeros is a valid value of every atomic.
static HOOKS: [Hook; SLOTS] = unsafe { std::mem::zeroed() };
/// The demand that a new VM starts with.
static FIRST_DEMAND: AtomicU64 = AtomicU64::new(0);

const THUNK_SIZE: usize = 16;

global_asm!(
    ".text",
    ".balign {size}",
    ".globl ljprof_thunks",
    ".hidden ljprof_thunks",
    "ljprof_thunks:",
    ".cfi_startproc",
    ".set ljprof_hook_offset, 0",
    ".rept {slots}",
    "lea r8, [rip + {hooks} + ljprof_hook_offset]",
    "jmp qword ptr [r8]",
    ".balign {size}",
    ".set ljprof_hook_offset, ljprof_hook_offset + {hook_size}",
    ".endr",
    ".cfi_endproc",
    size = const THUNK_SIZE,
    slots = const SLOTS,
    hook_size = const size_of::<Hook>(),
    hooks = sym HOOKS,
);

fn thunk(slot: VmSlot) -> Allocator {
    unsafe extern "C" {
        static ljprof_thunks: u8;
    }
    let address = &raw const ljprof_thunks as usize + usize::from(slot) * THUNK_SIZE;
    // SAFETY: each slot has a thunk, which passes an allocator's arguments on.
    unsafe { std::mem::transmute::<usize, Allocator>(address) }
}

pub fn install(vm: &Vm, state: State) {
    let (api, hook) = (&vm.runtime.api, &HOOKS[usize::from(vm.slot)]);
    // SAFETY: the state is live, and this thread is running it.
    let (original, data) = unsafe { api.allocator(state) };
    hook.original.store(behind(original as usize), SeqCst);
    hook.demand.store(first_demand().pack(), SeqCst);
    hook.entry.store(reconfiguring as Entry as usize, SeqCst);
    // SAFETY: the hook is ready, and passes `data` on.
    unsafe { (api.set_allocator)(state, thunk(vm.slot), data) };
}

/// LuaJIT releases its arena only if it finds its own allocator in place.
pub fn remove(vm: &Vm, state: State) {
    let (api, hook) = (&vm.runtime.api, &HOOKS[usize::from(vm.slot)]);
    // The host may have wrapped the thunk, which then stays in use until the VM has closed.
    hook.entry.store(hook.original.load(Relaxed), SeqCst);
    vm.is_closing.set(true);
    // SAFETY: the state is live, and gets back the allocator that it had.
    unsafe {
        let (current, data) = api.allocator(state);
        if current as usize == thunk(vm.slot) as usize {
            (api.set_allocator)(state, hook.original(), data);
        }
    }
}

/// The allocator behind a thunk. A host can hand one VM's allocator to another, which must not
/// then call the first one's hook: from another thread, or after the first has closed.
pub fn behind(allocator: usize) -> usize {
    let slot = allocator.wrapping_sub(thunk(0) as usize) / THUNK_SIZE;
    HOOKS.get(slot).map_or(allocator, |hook| hook.original.load(SeqCst))
}

/// From any thread. While a VM is recorded, this goes up for each `HEARTBEAT` that it allocates.
pub fn beats(slot: VmSlot) -> u64 {
    HOOKS[usize::from(slot)].beats.load(SeqCst)
}

pub fn first_demand() -> Demand {
    Demand::unpack(FIRST_DEMAND.load(SeqCst))
}

pub fn set_first_demand(demand: Demand) {
    FIRST_DEMAND.store(demand.pack(), SeqCst);
}

/// From any thread. It holds from the VM's next allocation on.
pub fn set_demand(slot: VmSlot, demand: Demand) {
    let hook = &HOOKS[usize::from(slot)];
    if hook.demand.swap(demand.pack(), SeqCst) != demand.pack() {
        hook.entry.store(reconfiguring as Entry as usize, SeqCst);
    }
}

/// The recorder's reader is in the parent. Its state may be half-changed, by a thread that is gone.
pub fn after_fork(vm: &Vm) {
    let hook = &HOOKS[usize::from(vm.slot)];
    hook.demand.store(0, SeqCst);
    hook.entry.store(reconfiguring as Entry as usize, SeqCst);
    if let Ok(mut recorder) = vm.recorder.try_borrow_mut() {
        std::mem::forget(recorder.take());
    }
}

impl Hook {
    #[inline(always)]
    fn original(&self) -> Allocator {
        // SAFETY: `install` stored an allocator here before the thunk could be called.
        unsafe { std::mem::transmute::<usize, Allocator>(self.original.load(Relaxed)) }
    }

    #[inline(always)]
    fn vm(&self) -> Option<&'static Vm> {
        let offset = std::ptr::from_ref(self) as usize - HOOKS.as_ptr() as usize;
        vms::get((offset / size_of::<Self>()) as VmSlot)
    }

    /// Runs the recorder, and takes over what it has changed.
    #[inline(always)]
    fn record<T>(&self, work: impl FnOnce(&mut Recorder, &Vm, &Thread) -> T) -> Option<T> {
        let (thread, vm) = (threads::current_or_new()?, self.vm()?);
        thread.detour(|| {
            let mut recorder = vm.recorder.try_borrow_mut().ok()?;
            let recorder = recorder.as_deref_mut()?;
            recorder.countdown = self.countdown.load(Relaxed);
            let result = work(recorder, vm, thread);
            self.follow(recorder);
            Some(result)
        })?
    }

    /// # Safety
    /// The entry must be `recalling`, and the result must be dropped before the next `record`.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "only the VM's own thread calls its allocator")]
    unsafe fn recorder(&self) -> &mut Recorder {
        // SAFETY: `reconfigure` stored it before that entry, and it lives as long as its VM.
        unsafe { &mut *self.recorder.load(Relaxed) }
    }

    #[inline(always)]
    fn follow(&self, recorder: &mut Recorder) {
        self.recorder.store(recorder, Relaxed);
        let filter = recorder.tracked.filter();
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
        self.countdown.store(recorder.countdown, Relaxed);
        self.filter.store(filter.as_ptr().cast_mut(), Relaxed);
        self.filter_mask.store(filter.len() - 1, Relaxed);
    }

    fn reconfigure(&self) -> Option<()> {
        let vm = self.vm().filter(|vm| !vm.is_closing.get())?;
        let mut recorder = vm.recorder.try_borrow_mut().ok()?;
        loop {
            let demand = Demand::unpack(self.demand.load(SeqCst));
            let mut entry = self.original.load(Relaxed);
            if recorder.is_none() && demand != Demand::default() {
                *recorder = Some(Recorder::new(vm).ok()?);
            }
            if let Some(recorder) = recorder.as_deref_mut() {
                recorder.configure(demand, vm);
                self.follow(recorder);
            }
            if demand != Demand::default() {
                entry = if demand.every { recalling as Entry } else { sampling as Entry } as usize;
            }
            self.entry.store(entry, SeqCst);
            // Another thread may have asked for something else, and had its entry overwritten.
            if self.demand.load(SeqCst) == demand.pack() {
                return Some(());
            }
        }
    }
}

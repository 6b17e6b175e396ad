//! Turns the timers' ticks into sysprof's samples, one for each interval of CPU time, and counts
//! them. Signal-safe.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use ljprof_core::event::{VmId, VmState};
use ljprof_core::luajit::walk::{Frames, MAX_DEPTH, RawFrame};
use ljprof_core::tarantool::state_number;

use crate::registry::context::InHandler;
use crate::registry::threads;

pub const STATES: usize = 10;

type Emit = extern "C" fn(c_int, *mut c_void) -> *mut c_void;
pub type Backtracer = unsafe extern "C" fn(Emit);

/// The caller's `Backtracer`, or 0.
static BACKTRACER: AtomicUsize = AtomicUsize::new(0);
/// Static, since `emit` is given no context.
static EMITTED: Emitted = Emitted(UnsafeCell::new(Frames::new_const()));

struct Emitted(UnsafeCell<Frames>);

// SAFETY: only the thread that has set `Ticks::is_backtracing` touches the frames.
unsafe impl Sync for Emitted {}

#[derive(Default)]
pub struct Ticks {
    /// The id of the VM that is being sampled, or 0.
    vm: AtomicU32,
    /// The thread on which that VM was last seen.
    thread: AtomicUsize,
    interval_nanos: AtomicU64,
    /// The CPU time that no sample stands for yet.
    owed_nanos: AtomicU64,
    is_streamed: AtomicBool,
    is_backtracing: AtomicBool,
    counters: [AtomicU64; STATES],
}

fn this_thread() -> usize {
    threads::current().map_or(0, |thread| std::ptr::from_ref(thread) as usize)
}

pub fn set_backtracer(backtracer: Option<Backtracer>) {
    BACKTRACER.store(backtracer.map_or(0, |backtracer| backtracer as usize), SeqCst);
}

impl Ticks {
    /// On the thread that is running the VM.
    pub fn begin(&self, vm: VmId, interval_nanos: u64, is_streamed: bool) {
        self.counters.iter().for_each(|counter| counter.store(0, Relaxed));
        self.owed_nanos.store(0, Relaxed);
        self.interval_nanos.store(interval_nanos, Relaxed);
        self.is_streamed.store(is_streamed, Relaxed);
        self.thread.store(this_thread(), Relaxed);
        self.vm.store(vm.0, SeqCst);
    }

    /// It goes on if the run is another VM's.
    pub fn end(&self, vm: VmId) {
        let _ = self.vm.compare_exchange(vm.0, 0, SeqCst, SeqCst);
    }

    pub fn counters(&self) -> [u64; STATES] {
        self.counters.each_ref().map(|counter| counter.load(Relaxed))
    }

    /// Counts the intervals that end within a tick of `nanos`, and gives how many records they need.
    pub fn count(&self, _: InHandler, vm: Option<VmId>, mut state: VmState, nanos: u64) -> u16 {
        let sampled = self.vm.load(SeqCst);
        if sampled == 0 {
            return 0;
        }
        if vm == Some(VmId(sampled)) {
            self.thread.store(this_thread(), Relaxed);
        } else if self.thread.load(Relaxed) == this_thread() {
            state = VmState::Host;
        } else {
            return 0;
        }
        let (owed, interval) =
            (self.owed_nanos.load(Relaxed) + nanos, self.interval_nanos.load(Relaxed));
        let due = u16::try_from(owed / interval).unwrap_or(u16::MAX);
        self.owed_nanos.store(owed - u64::from(due) * interval, Relaxed);
        self.counters[usize::from(state_number(state))].fetch_add(due.into(), Relaxed);
        if self.is_streamed.load(Relaxed) { due } else { 0 }
    }

    /// Runs the caller's backtracer, if there is one, and gives its frames to `take`, leaf first.
    pub fn backtrace(&self, _: InHandler, state: VmState, pc: u64, take: impl FnOnce(&[RawFrame])) {
        // SAFETY: it holds 0, or a function of this type.
        let backtracer =
            unsafe { std::mem::transmute::<usize, Option<Backtracer>>(BACKTRACER.load(SeqCst)) };
        // A trace's record has no host stack, and most unwinders cannot get through its code.
        let Some(backtracer) = backtracer.filter(|_| state != VmState::Trace) else { return };
        if self.is_backtracing.swap(true, SeqCst) {
            return;
        }
        // SAFETY: the frames are ours for now, no reference to them is held while `emit` can run,
        // and the caller has vouched for the backtracer.
        let frames = unsafe {
            (*EMITTED.0.get()).clear();
            backtracer(emit);
            &*EMITTED.0.get()
        };
        // What comes before the interrupted instruction is the handler's own stack.
        let top = frames.iter().position(|&frame| frame == RawFrame::Native { address: pc });
        take(&frames[top.unwrap_or(0)..]);
        self.is_backtracing.store(false, SeqCst);
    }
}

extern "C" fn emit(_: c_int, address: *mut c_void) -> *mut c_void {
    // SAFETY: only the backtracer calls it, within `backtrace`.
    let frames = unsafe { &mut *EMITTED.0.get() };
    if address.is_null() || frames.len() >= MAX_DEPTH {
        return std::ptr::null_mut();
    }
    frames.push(RawFrame::Native { address: address as u64 });
    address
}

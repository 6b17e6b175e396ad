//! Turns the timers' ticks into sysprof's samples, one for each interval of CPU time, and counts
//! them. Signal-safe: `count` and `backtrace` run in the SIGPROF handler.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use ljprof_core::event::{VmId, VmState};
use ljprof_core::luajit::walk::{Frames, MAX_DEPTH, RawFrame};
use ljprof_core::tarantool::state_number;

use crate::threads::{self, Thread};

pub const STATES: usize = 10;

type Emit = extern "C" fn(c_int, *mut c_void) -> *mut c_void;
pub type Backtracer = unsafe extern "C" fn(Emit);

/// The id of the VM that is being sampled, or 0.
static VM: AtomicU32 = AtomicU32::new(0);
/// The address of the `Thread` on which that VM was last seen.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static INTERVAL_NANOS: AtomicU64 = AtomicU64::new(1);
/// The CPU time that no sample stands for yet.
static OWED_NANOS: AtomicU64 = AtomicU64::new(0);
static IS_STREAMED: AtomicBool = AtomicBool::new(false);
static COUNTERS: [AtomicU64; STATES] = [const { AtomicU64::new(0) }; STATES];
/// The caller's `Backtracer`, or 0.
static BACKTRACER: AtomicUsize = AtomicUsize::new(0);

/// Static, since `emit` is given no context.
static EMITTED: Emitted =
    Emitted { is_in_use: AtomicBool::new(false), frames: UnsafeCell::new(Frames::new_const()) };

struct Emitted {
    is_in_use: AtomicBool,
    frames: UnsafeCell<Frames>,
}

// SAFETY: only the thread that has set `is_in_use` touches the frames.
unsafe impl Sync for Emitted {}

fn address(thread: &Thread) -> usize {
    std::ptr::from_ref(thread) as usize
}

/// On the thread that is running the VM.
pub(super) fn begin(vm: VmId, interval_nanos: u64, is_streamed: bool) {
    COUNTERS.iter().for_each(|counter| counter.store(0, Relaxed));
    OWED_NANOS.store(0, Relaxed);
    INTERVAL_NANOS.store(interval_nanos, Relaxed);
    IS_STREAMED.store(is_streamed, Relaxed);
    THREAD.store(threads::current().map_or(0, address), Relaxed);
    VM.store(vm.0, SeqCst);
}

pub(super) fn end() {
    VM.store(0, SeqCst);
}

pub(super) fn after_fork() {
    end();
    EMITTED.is_in_use.store(false, SeqCst);
}

pub(super) fn set_backtracer(backtracer: Option<Backtracer>) {
    BACKTRACER.store(backtracer.map_or(0, |backtracer| backtracer as usize), SeqCst);
}

/// Those of the present run, or else of the last, in Tarantool's order.
pub fn counters() -> [u64; STATES] {
    std::array::from_fn(|state| COUNTERS[state].load(Relaxed))
}

/// Counts the intervals that end within a tick of `nanos`, and gives how many records they need.
#[inline]
pub fn count(thread: &Thread, vm: Option<VmId>, mut state: VmState, nanos: u64) -> u16 {
    let sampled = VM.load(SeqCst);
    if sampled == 0 {
        return 0;
    }
    if vm == Some(VmId(sampled)) {
        THREAD.store(address(thread), Relaxed);
    } else if THREAD.load(Relaxed) == address(thread) {
        state = VmState::Host;
    } else {
        return 0;
    }
    let (owed, interval) = (OWED_NANOS.load(Relaxed) + nanos, INTERVAL_NANOS.load(Relaxed));
    let due = u16::try_from(owed / interval).unwrap_or(u16::MAX);
    OWED_NANOS.store(owed - u64::from(due) * interval, Relaxed);
    COUNTERS[usize::from(state_number(state))].fetch_add(due.into(), Relaxed);
    if IS_STREAMED.load(Relaxed) { due } else { 0 }
}

/// Runs the caller's backtracer, if there is one, and gives its frames to `take`, leaf first.
/// `pc` is where the signal came.
pub fn backtrace(state: VmState, pc: u64, take: impl FnOnce(&[RawFrame])) {
    // SAFETY: it holds 0, or a function of this type.
    let backtracer =
        unsafe { std::mem::transmute::<usize, Option<Backtracer>>(BACKTRACER.load(SeqCst)) };
    // A trace's record has no host stack, and most unwinders cannot get through its code.
    let Some(backtracer) = backtracer.filter(|_| state != VmState::Trace) else { return };
    if EMITTED.is_in_use.swap(true, SeqCst) {
        return;
    }
    // SAFETY: the frames are ours for now, no reference to them is held while `emit` can run, and
    // the caller has vouched for the backtracer.
    let frames = unsafe {
        (*EMITTED.frames.get()).clear();
        backtracer(emit);
        &*EMITTED.frames.get()
    };
    // What comes before the interrupted instruction is the handler's own stack.
    let top = frames.iter().position(|&frame| frame == RawFrame::Native { address: pc });
    take(&frames[top.unwrap_or(0)..]);
    EMITTED.is_in_use.store(false, SeqCst);
}

extern "C" fn emit(_: c_int, address: *mut c_void) -> *mut c_void {
    // SAFETY: only the backtracer calls it, within `backtrace`.
    let frames = unsafe { &mut *EMITTED.frames.get() };
    if address.is_null() || frames.len() >= MAX_DEPTH {
        return std::ptr::null_mut();
    }
    frames.push(RawFrame::Native { address: address as u64 });
    address
}

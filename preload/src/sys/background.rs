//! Our own threads, which take none of the host's signals.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::process::{OwnThreads, PROCESS};
use super::{clock, descriptors, guard, local};

fn own_threads() -> Option<&'static OwnThreads> {
    PROCESS.get().map(|process| &process.own_threads)
}

/// Whether the calling thread is one of ours.
pub fn is_ours() -> bool {
    local::with(|local| local.is_ours.load(Relaxed))
}

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<Option<T>>> {
    spawn_lasting(name, move || guard::contain(work))
}

/// As `spawn`, for work that is due even after a failure of ours.
pub fn spawn_lasting<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let counted = move || {
        local::with(|local| local.is_ours.store(true, Relaxed));
        own_threads().map(|threads| threads.begun.fetch_add(1, SeqCst));
        let result = work();
        own_threads().map(|threads| threads.ended.fetch_add(1, SeqCst));
        result
    };
    // A thread starts with its creator's mask.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = Builder::new().name(name.into()).spawn(counted);
    mask.thread_set_mask()?;
    thread
}

/// Two that are equal show that none of our threads began or ended between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Census {
    pub alive: u64,
    ended: u64,
}

pub fn census() -> Option<Census> {
    let threads = own_threads()?;
    let ended = threads.ended.load(SeqCst);
    Some(Census { alive: threads.begun.load(SeqCst) - ended, ended })
}

/// Runs `work`, which needs a descriptor for a moment, where the host cannot meddle with it.
pub fn isolated<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let thread = spawn("ljprof-helper", || {
        let _meter = CpuMeter::default();
        descriptors::leave_host_table();
        work()
    });
    thread.ok()?.join().ok()?
}

/// Adds its thread's CPU time to [`cpu_used`], when asked and when dropped.
#[derive(Default)]
pub struct CpuMeter {
    reported: u64,
}

impl CpuMeter {
    pub fn report(&mut self) {
        let used = clock::own_cpu();
        let more = used.saturating_sub(self.reported);
        own_threads().map(|threads| threads.cpu_nanos.fetch_add(more, Relaxed));
        self.reported = used;
    }
}

impl Drop for CpuMeter {
    fn drop(&mut self) {
        self.report();
    }
}

pub fn cpu_used() -> u64 {
    own_threads().map_or(0, |threads| threads.cpu_nanos.load(Relaxed))
}

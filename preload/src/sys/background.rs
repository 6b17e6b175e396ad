//! Our own threads, which take none of the host's signals.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::process::{OwnThreads, PROCESS};
use super::{clock, descriptors, guard, local};

const EXEC_GRACE: Duration = Duration::from_millis(100);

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
    let threads = own_threads();
    let counted = move || {
        local::with(|local| local.is_ours.store(true, Relaxed));
        let _alive = threads.map(Alive::begin);
        work()
    };
    // A thread starts with its creator's mask.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    threads.map(|threads| threads.spawned.fetch_add(1, SeqCst));
    let thread = Builder::new().name(name.into()).spawn(counted);
    if thread.is_err() {
        threads.map(|threads| threads.spawned.fetch_sub(1, SeqCst));
        // The kernel refuses threads to a process that has begun to `exec`, and is about to end
        // this one: that is nothing to complain of.
        if is_ours() {
            std::thread::sleep(EXEC_GRACE);
        }
    }
    mask.thread_set_mask()?;
    thread
}

struct Alive(&'static OwnThreads);

impl Alive {
    fn begin(threads: &'static OwnThreads) -> Self {
        threads.begun.fetch_add(1, SeqCst);
        Self(threads)
    }
}

impl Drop for Alive {
    fn drop(&mut self) {
        let (ending, id) = (&self.0.ending, local::thread_id());
        ending[id as usize % ending.len()].store(id, SeqCst);
        self.0.ended.fetch_add(1, SeqCst);
    }
}

/// For an entry of `OwnThreads::ending`, which it clears if so.
fn is_gone(id: &AtomicU32) -> bool {
    let thread = id.load(SeqCst);
    // SAFETY: signal 0 is only a question.
    let is_known =
        || unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, 0) } == 0;
    thread == 0 || !is_known() && id.compare_exchange(thread, 0, SeqCst, SeqCst).is_ok()
}

/// Waits until the kernel knows none of our threads. They must have been told to end.
pub fn wait_until_gone(deadline: Instant) {
    let Some(threads) = own_threads() else { return };
    let have_ended = || threads.ended.load(SeqCst) == threads.spawned.load(SeqCst);
    while !(have_ended() && threads.ending.iter().all(is_gone)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// The folder has a link for each thread, and asking takes none of the host's descriptors.
fn threads_in_process() -> Option<u64> {
    std::fs::metadata("/proc/self/task").ok()?.nlink().checked_sub(2)
}

/// How many threads are the host's. `None` if `/proc` does not say, or if one of ours has begun or
/// ended meanwhile. The kernel counts the main thread until the process ends.
pub fn host_threads() -> Option<u64> {
    let before = census()?;
    let all = threads_in_process()?;
    all.checked_sub(before.alive).filter(|_| census() == Some(before))
}

/// As `host_threads`, with patience for ours that come and go. Signal-safe.
pub fn host_threads_at_most(most: u64) -> bool {
    let is_settled = || {
        let threads = own_threads()?;
        let is_starting = threads.spawned.load(SeqCst) != threads.begun.load(SeqCst);
        (!is_starting && threads.ending.iter().all(is_gone)).then_some(())
    };
    for _ in 0..200 {
        let was_settled = is_settled().is_some();
        match host_threads() {
            Some(count) if count <= most => return true,
            Some(_) if was_settled && is_settled().is_some() => return false,
            None if !can_count_threads() => return false,
            _ => std::thread::sleep(Duration::from_micros(500)),
        }
    }
    false
}

pub fn can_count_threads() -> bool {
    threads_in_process().is_some()
}

/// Two that are equal show that none of our threads began or ended between them.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Census {
    alive: u64,
    ended: u64,
}

fn census() -> Option<Census> {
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

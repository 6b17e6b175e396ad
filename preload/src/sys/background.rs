//! Our own threads, which take none of the host's signals and can keep their own descriptors.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::clock;
use crate::guard;

/// The CPU time that our threads have reported.
static CPU: AtomicU64 = AtomicU64::new(0);
/// How many of our threads have begun their work, and how many have ended it.
static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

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
        BEGUN.fetch_add(1, SeqCst);
        let result = work();
        ENDED.fetch_add(1, SeqCst);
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

pub fn census() -> Census {
    let ended = ENDED.load(SeqCst);
    Census { alive: BEGUN.load(SeqCst) - ended, ended }
}

/// None of our threads lives on in a child.
pub fn after_fork() {
    ENDED.store(BEGUN.load(SeqCst), SeqCst);
}

/// Gives this thread an empty table of descriptors, where the kernel can. The host then cannot
/// close, reuse or inherit those that the thread opens.
pub fn leave_descriptor_table() -> bool {
    // SAFETY: with this flag, only the thread's new copy of the table loses its descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

/// Moves a descriptor to a high number. Hosts get the lowest free one, so they rarely come to it.
pub fn out_of_the_way(descriptor: OwnedFd) -> OwnedFd {
    const HIGH: i32 = 900;
    // SAFETY: the descriptor is open.
    match unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH) } {
        -1 => descriptor,
        // SAFETY: the copy is ours alone.
        high => unsafe { OwnedFd::from_raw_fd(high) },
    }
}

/// Runs `work`, which needs a descriptor for a moment, where the host cannot meddle with it.
pub fn isolated<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let thread = spawn("ljprof-helper", || {
        let _meter = CpuMeter::default();
        leave_descriptor_table();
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
        CPU.fetch_add(used.saturating_sub(self.reported), Relaxed);
        self.reported = used;
    }
}

impl Drop for CpuMeter {
    fn drop(&mut self) {
        self.report();
    }
}

pub fn cpu_used() -> u64 {
    CPU.load(Relaxed)
}

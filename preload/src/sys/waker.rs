//! Wakes one sleeping thread, from anywhere: it needs no descriptor and no lock.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

const QUIET: u32 = 0;
const WOKEN: u32 = 1;
const ASLEEP: u32 = 2;
const DOZING: u32 = 3;

#[derive(Default)]
pub struct Waker(AtomicU32);

impl Waker {
    pub const fn new() -> Self {
        Self(AtomicU32::new(QUIET))
    }

    /// Signal-safe.
    pub fn wake(&self) {
        if self.0.swap(WOKEN, SeqCst) >= ASLEEP {
            self.futex(libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Ends a doze, but no wait. It can miss one that is just beginning. Signal-safe.
    #[inline]
    pub fn nudge(&self) {
        if self.0.load(Relaxed) == DOZING {
            self.wake();
        }
    }

    /// Returns at once if it has been woken since the last wait.
    pub fn wait(&self, timeout: Option<Duration>) {
        self.sleep(ASLEEP, timeout);
    }

    /// As `wait`, and a nudge ends it too.
    pub fn doze(&self, timeout: Duration) {
        self.sleep(DOZING, Some(timeout));
    }

    fn sleep(&self, state: u32, timeout: Option<Duration>) {
        if self.0.compare_exchange(QUIET, state, SeqCst, SeqCst) != Err(WOKEN) {
            let timeout = timeout.map(nix::sys::time::TimeSpec::from_duration);
            self.futex(libc::FUTEX_WAIT, state, timeout.as_ref().map(AsRef::as_ref));
        }
        self.0.swap(QUIET, SeqCst);
    }

    fn futex(&self, operation: i32, value: u32, timeout: Option<&libc::timespec>) {
        let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: both pointers outlive the call, and the kernel only reads them.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, timeout) };
    }
}

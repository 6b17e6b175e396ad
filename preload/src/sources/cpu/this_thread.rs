//! Keeps ticks from the calling thread. Signal-safe.

use crate::sys::signal_mask;

/// Blocks SIGPROF until it is dropped, unseen by whatever stands in front of the C library.
pub struct HeldTicks(u64);

impl HeldTicks {
    pub fn new() -> Self {
        Self(signal_mask::change_real(libc::SIG_BLOCK, signal_mask::PROFILING))
    }
}

impl Drop for HeldTicks {
    fn drop(&mut self) {
        signal_mask::change_real(libc::SIG_SETMASK, self.0);
    }
}

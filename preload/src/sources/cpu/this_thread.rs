//! What sampling asks of the kernel about the calling thread. Signal-safe.

use crate::sys::signal_mask;

/// Padded with zeros.
pub fn own_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: a thread's name has at most that many bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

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

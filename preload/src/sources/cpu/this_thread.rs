//! What sampling asks of the kernel about the calling thread. Signal-safe.

use std::ffi::c_int;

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
        Self(change_mask(libc::SIG_BLOCK, 1 << (libc::SIGPROF - 1)))
    }
}

impl Drop for HeldTicks {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, self.0);
    }
}

fn change_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both masks outlive the call, and have the size that it is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &mut old, size_of::<u64>()) };
    old
}

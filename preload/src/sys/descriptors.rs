//! Keeps our descriptors from the host, which may close or reuse any number.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// Gives this thread an empty table of descriptors, where the kernel can. The host then cannot
/// close, reuse or inherit those that the thread opens.
pub fn leave_host_table() -> bool {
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

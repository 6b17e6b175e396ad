//! The system calls for which nix has no safe form that will do.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use nix::NixPath;
use nix::errno::Errno;

/// nix's `Signal` cannot hold a real-time signal.
pub fn kill(pid: u32, signal: i32) -> nix::Result<()> {
    // Zero and what is below it would name whole groups.
    let pid = i32::try_from(pid).ok().filter(|&pid| pid > 0).ok_or(Errno::ESRCH)?;
    // SAFETY: it takes no pointer.
    Errno::result(unsafe { libc::kill(pid, signal) }).map(drop)
}

/// Any child that has ended, without waiting. nix loses one that died of a real-time signal.
pub fn reap_child() -> Option<(u32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    (pid > 0).then(|| (pid as u32, ExitStatus::from_raw(status)))
}

/// Where that is allowed. Beside hundreds of busy threads, a command that takes 50 ms of CPU time
/// would otherwise take seconds.
pub fn raise_priority() {
    // SAFETY: it takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -15) };
}

pub fn has_extended_attribute(path: &Path, name: &CStr) -> bool {
    let size = path.with_nix_path(|path| {
        // SAFETY: both strings end in NUL, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) }
    });
    size.is_ok_and(|size| size >= 0)
}

/// Sets the effective ids of this thread alone. libc's calls, and so nix's, change every thread.
pub fn set_thread_ids(user: u32, group: u32, groups: &[u32]) -> nix::Result<()> {
    const UNCHANGED: u32 = u32::MAX;
    // SAFETY: the pointer and the length are those of one slice, which is only read.
    Errno::result(unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) })?;
    for (call, id) in [(libc::SYS_setresgid, group), (libc::SYS_setresuid, user)] {
        // SAFETY: neither call takes a pointer.
        Errno::result(unsafe { libc::syscall(call, UNCHANGED, id, UNCHANGED) })?;
    }
    Ok(())
}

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

/// The status of a thread that we trace, if it has stopped or ended. nix loses a real-time signal.
pub fn poll_tracee(thread: u32) -> nix::Result<Option<i32>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let found = unsafe { libc::waitpid(thread as i32, &mut status, libc::WNOHANG | libc::__WALL) };
    Errno::result(found).map(|found| (found != 0).then_some(status))
}

/// With `to_call`, it stops again at the start or the end of a system call.
pub fn resume_tracee(thread: u32, to_call: bool, signal: i32) -> nix::Result<()> {
    let request = if to_call { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
    // SAFETY: it takes no pointer.
    Errno::result(unsafe { libc::ptrace(request, thread, 0_usize, signal as usize) }).map(drop)
}

/// Sets a stopped thread's signal mask to `new`, or with none gives it.
pub fn tracee_mask(thread: u32, new: Option<u64>) -> nix::Result<u64> {
    const REQUESTS: [u32; 2] = [0x420a, 0x420b];
    let mut mask = new.unwrap_or(0);
    // SAFETY: the mask has the size that is named.
    Errno::result(unsafe {
        libc::ptrace(REQUESTS[usize::from(new.is_some())] as _, thread, 8_usize, &raw mut mask)
    })?;
    Ok(mask)
}

/// As `tracee_mask`, for a set of its registers.
pub fn tracee_registers(thread: u32, set: u32, new: Option<&[u8]>) -> nix::Result<Vec<u8>> {
    let request = if new.is_some() { libc::PTRACE_SETREGSET } else { libc::PTRACE_GETREGSET };
    let mut bytes = new.map_or_else(|| vec![0; 32 << 10], Vec::from);
    let mut room = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel keeps within `room`.
    Errno::result(unsafe { libc::ptrace(request, thread, set as usize, &raw mut room) })?;
    bytes.truncate(room.iov_len);
    Ok(bytes)
}

/// The instructions of one of a stopped thread's seccomp filters.
pub fn tracee_filter(thread: u32, index: usize) -> nix::Result<Vec<u64>> {
    const REQUEST: u32 = 0x420c;
    let mut program = vec![0_u64; libc::BPF_MAXINSNS as usize];
    // SAFETY: no filter is longer.
    let length =
        Errno::result(unsafe { libc::ptrace(REQUEST as _, thread, index, program.as_mut_ptr()) })?;
    program.truncate(length as usize);
    Ok(program)
}

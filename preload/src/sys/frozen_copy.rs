//! A copy of the process in which only the calling thread runs, so that all memory stands still.
//!
//! It is made by a raw `clone` with no exit signal. That runs no fork handler, and the host's
//! `waitpid` cannot see it. For a thread of ours, which blocks every signal.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::failure::{self, COPY_FAILED};
use super::{arch, clock, guard};

/// Only one that hangs takes this long.
const PATIENCE_NANOS: u64 = 900 * clock::SECOND;
pub struct FrozenCopy {
    pid: i32,
    /// For how long the host's threads may have been held up.
    pub pause_nanos: u64,
}

impl FrozenCopy {
    /// `work` runs in the copy, which keeps only this descriptor. It gets the pause, and gives an exit code.
    pub fn start(kept: Option<RawFd>, work: impl FnOnce(u64) -> u8) -> io::Result<Self> {
        let began = clock::now();
        // SAFETY: the copy has memory of its own, and runs only `work`, whose allocator takes no lock.
        let pid = unsafe { arch::system_call(libc::SYS_clone, [0; 6]) };
        let pause_nanos = clock::now() - began;
        match pid {
            ..0 => Err(io::Error::from_raw_os_error(-pid as i32)),
            0 => {
                withdraw(kept);
                let code = guard::catch(|| work(pause_nanos)).unwrap_or(COPY_FAILED);
                // SAFETY: it runs no handler of the host's.
                unsafe { libc::_exit(code.into()) }
            }
            _ => Ok(Self { pid: pid as i32, pause_nanos }),
        }
    }

    /// Its exit code, unless it has crashed or was killed.
    pub fn wait(self) -> Option<u8> {
        let (deadline, mut pause, mut status) = (clock::now() + PATIENCE_NANOS, 1, 0);
        loop {
            // SAFETY: `status` outlives the call.
            match unsafe { libc::waitpid(self.pid, &mut status, libc::__WCLONE | libc::WNOHANG) } {
                // SAFETY: it has not been reaped, so the id is still its own.
                0 if clock::now() > deadline => _ = unsafe { libc::kill(self.pid, libc::SIGKILL) },
                0 => {}
                ..0 => return None,
                _ => {
                    return libc::WIFEXITED(status)
                        .then(|| libc::WEXITSTATUS(status) as u8)
                        .filter(|&it| it != COPY_FAILED);
                }
            }
            pause = (2 * pause).min(20);
            std::thread::sleep(Duration::from_millis(pause));
        }
    }
}

/// Memory in which a copy can leave a result. It starts as zeros.
pub struct SharedWords(*mut [u64]);

impl SharedWords {
    pub fn new(count: usize) -> Option<Self> {
        let kind = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it replaces no mapping.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                8 * count,
                libc::PROT_READ | libc::PROT_WRITE,
                kind,
                -1,
                0,
            )
        };
        (start != libc::MAP_FAILED)
            .then(|| Self(std::ptr::slice_from_raw_parts_mut(start.cast(), count)))
    }

    pub fn words(&mut self) -> &mut [u64] {
        // SAFETY: it is mapped, and the process reads it only after its copy has ended.
        unsafe { &mut *self.0 }
    }
}

impl Drop for SharedWords {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it.
        unsafe { libc::munmap(self.0.cast(), 8 * self.0.len()) };
    }
}

/// Has the copy hold nothing of the host's, and be the first to go if memory runs out.
fn withdraw(kept: Option<RawFd>) {
    failure::end_when_out_of_memory();
    let kept = kept.map_or(u32::MAX, |it| it as u32);
    for range in [0..kept, kept.saturating_add(1)..u32::MAX].into_iter().filter(|it| !it.is_empty())
    {
        // SAFETY: the table is the copy's own, and no owner of a descriptor runs here.
        let close = |call, first: u32, last: u32| unsafe {
            arch::system_call(call, [first as _, last as _, 0, 0, 0, 0])
        };
        if close(libc::SYS_close_range, range.start, range.end - 1) != 0 {
            let most =
                getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft.min(1 << 20)) as u32;
            (range.start..range.end.min(most))
                .for_each(|descriptor| _ = close(libc::SYS_close, descriptor, 0));
        }
    }
    let _ = nix::sys::prctl::set_name(c"ljprof-heap");
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    // Nobody may be left to end one that hangs.
    let _ = setrlimit(
        Resource::RLIMIT_CPU,
        PATIENCE_NANOS / clock::SECOND,
        PATIENCE_NANOS / clock::SECOND,
    );
    let _ = getrlimit(Resource::RLIMIT_AS)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_AS, hard, hard));
    // SAFETY: it takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 10) };
}

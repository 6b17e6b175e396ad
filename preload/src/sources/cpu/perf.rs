//! A perf event on a thread's CPU time. A mapping keeps it alive, so its descriptor is closed at
//! once. Signal-safe: the calls go straight to the kernel, past the host's wrappers and the C
//! library's cancellation points.

use std::ffi::{c_int, c_long};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use nix::errno::Errno;
use perf_event_open_sys::{bindings, perf_event_open};

use crate::sys::{arch, local};

/// The `si_code` of a tick, and that of an event's last.
const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;
const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;
const F_SETOWN_EX: c_int = 15;
const F_GETOWN_EX: c_int = 16;
const F_OWNER_TID: c_int = 0;

/// A signal names the descriptor that asked for it. Ours is this far above the host's next, which
/// keeps the two apart and seldom makes the kernel grow the table.
const HEADROOM: c_int = 40;
/// The descriptors that our signals have ever named lie between these.
static LOWEST: AtomicI32 = AtomicI32::new(c_int::MAX);
static HIGHEST: AtomicI32 = AtomicI32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fires {
    Once,
    Repeatedly,
}

pub struct PerfTimer {
    mapping: c_long,
    /// The descriptor that its signals name.
    pub number: c_int,
}

impl PerfTimer {
    /// `thread` must be alive: the id of one that has ended can pass to another process, which our
    /// signal would kill.
    pub fn start(thread: u32, gap: u64, fires: Fires) -> nix::Result<Self> {
        let low = Descriptor::open(thread, gap)?;
        let number = low.control(libc::F_DUPFD_CLOEXEC, (low.number + HEADROOM).into())?;
        let event = Descriptor { number, id: low.id };
        drop(low);
        let timer = event.map()?;
        LOWEST.fetch_min(number, Relaxed);
        HIGHEST.fetch_max(number, Relaxed);
        let owner = [F_OWNER_TID, thread as c_int];
        // In this order, `signals_this_thread` never takes it for the host's.
        event.control(F_SETOWN_EX, owner.as_ptr() as c_long)?;
        event.control(F_SETSIG, libc::SIGPROF.into())?;
        event.control(libc::F_SETFL, libc::O_ASYNC.into())?;
        let (request, argument) =
            if fires == Fires::Once { (bindings::REFRESH, 1) } else { (bindings::ENABLE, 0) };
        ask(number, request, argument)?;
        Ok(timer)
    }

    /// One that never fires. Whoever opens a machine's first event sleeps for many milliseconds,
    /// and while this one lasts, that is no thread of the host's.
    pub fn idle() -> nix::Result<Self> {
        Descriptor::open(0, u32::MAX.into())?.map()
    }
}

impl Drop for PerfTimer {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing reads it.
        unsafe { libc::syscall(libc::SYS_munmap, self.mapping, arch::page_size()) };
    }
}

/// `own` is the number of the calling thread's timer, or -1.
pub fn has_sent(info: &libc::siginfo_t, own: c_int) -> bool {
    #[repr(C)]
    struct PollInfo {
        head: [c_int; 3],
        band: c_long,
        descriptor: c_int,
    }
    if !matches!(info.si_code, POLL_IN | POLL_HUP) {
        return false;
    }
    // SAFETY: with these codes, that is how the signal's information begins.
    let number = unsafe { (*std::ptr::from_ref(info).cast::<PollInfo>()).descriptor };
    // A tick can outlast its timer, and must not reach the host then either.
    number == own
        || (LOWEST.load(Relaxed)..=HIGHEST.load(Relaxed)).contains(&number)
            && !signals_this_thread(number)
}

/// Just now, another thread may have the number for its own timer, or be about to.
fn signals_this_thread(number: c_int) -> bool {
    let mut owner = [F_OWNER_TID, 0];
    control(number, F_GETSIG, 0) == Ok(libc::SIGPROF)
        && control(number, F_GETOWN_EX, owner.as_mut_ptr() as c_long).is_ok()
        && owner[1] != 0
        && (owner[0] != F_OWNER_TID || owner[1] as u32 == local::thread_id())
}

/// It may be in the host's table, where another thread can close it and reuse the number.
struct Descriptor {
    number: c_int,
    id: u64,
}

impl Descriptor {
    fn open(thread: u32, gap: u64) -> nix::Result<Self> {
        let mut attributes = bindings::perf_event_attr {
            size: bindings::PERF_ATTR_SIZE_VER0,
            type_: bindings::PERF_TYPE_SOFTWARE,
            config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = gap;
        attributes.set_disabled(1);
        // A signal raised within the kernel would interrupt a blocking call.
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        let mut open = |ends_at_exec| {
            attributes.set_remove_on_exec(ends_at_exec);
            // SAFETY: the attributes outlive the call.
            Errno::result(unsafe { perf_event_open(&mut attributes, thread as i32, -1, -1, flags) })
        };
        // A child forked just now would keep the event alive. Linux knows the flag from 5.13 on.
        let number =
            open(1).or_else(|error| if error == Errno::EINVAL { open(0) } else { Err(error) })?;
        // A sandbox may refuse the question, and the descriptor must still be closed.
        let event = Self { number, id: id_of(number) };
        if event.id == 0 { Err(Errno::ENOTTY) } else { Ok(event) }
    }

    fn control(&self, command: c_int, argument: c_long) -> nix::Result<c_int> {
        control(self.number, command, argument)
    }

    fn map(&self) -> nix::Result<PerfTimer> {
        let (number, access, kind) = (self.number, libc::PROT_READ, libc::MAP_SHARED);
        // SAFETY: it makes a new mapping, which nothing reads.
        let mapping = unsafe {
            libc::syscall(libc::SYS_mmap, 0_usize, arch::page_size(), access, kind, number, 0_usize)
        };
        Ok(PerfTimer { mapping: Errno::result(mapping)?, number })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if id_of(self.number) == self.id {
            // SAFETY: the descriptor is still ours.
            unsafe { libc::syscall(libc::SYS_close, self.number) };
        }
    }
}

/// 0 for what is no perf event.
fn id_of(number: c_int) -> u64 {
    let mut id = 0_u64;
    let _ = ask(number, bindings::ID, &raw mut id as c_long);
    id
}

fn ask(number: c_int, request: u32, argument: c_long) -> nix::Result<c_long> {
    // SAFETY: each caller gives its request the argument that it takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_ioctl, number, request, argument) })
}

fn control(number: c_int, command: c_int, argument: c_long) -> nix::Result<c_int> {
    // SAFETY: each caller gives its command the argument that it takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_fcntl, number, command, argument) } as c_int)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn only_a_descriptor_that_can_signal_this_thread_is_taken_for_the_hosts() {
        let (reader, _writer) = std::io::pipe().unwrap();
        let number = reader.as_raw_fd();
        control(number, F_SETSIG, libc::SIGPROF.into()).unwrap();
        assert!(!signals_this_thread(number), "it has no owner");

        let owner = [F_OWNER_TID, local::thread_id() as c_int];
        control(number, F_SETOWN_EX, owner.as_ptr() as c_long).unwrap();
        let on_another = || std::thread::spawn(move || signals_this_thread(number)).join().unwrap();
        assert!(signals_this_thread(number) && !on_another());

        control(number, libc::F_SETOWN, std::process::id().into()).unwrap();
        assert!(signals_this_thread(number) && on_another());
    }
}

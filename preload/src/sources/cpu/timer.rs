//! The timers that send a thread SIGPROF. They are made on the pipeline's thread.
//!
//! Neither holds a descriptor, and neither passes to a child or survives `exec`.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use ljprof_core::event::Timer;
use memmap2::{Mmap, MmapOptions};
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer as PosixTimer, TimerSetTimeFlags};
use perf_event_open_sys::{bindings, perf_event_open};

use super::pace::Schedule;
use crate::pipeline::ThreadControl;
use crate::sys::errno::describe;
use crate::sys::{arch, background, clock, log};

/// Marks the signals of our POSIX timers.
const MARK: isize = 0x6c6a_7072_6f66;
/// The `si_code` of a descriptor that has become readable, which is how perf signals.
const POLL_IN: i32 = 1;
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// Which of our timers sent a signal, if one did. Signal-safe.
pub fn source(info: &libc::siginfo_t) -> Option<Timer> {
    match info.si_code {
        POLL_IN => Some(Timer::Perf),
        // SAFETY: a timer's signal has a value.
        libc::SI_TIMER if unsafe { info.si_value() }.sival_ptr as isize == MARK => {
            Some(Timer::Posix)
        }
        _ => None,
    }
}

pub struct Timers {
    thread: u32,
    schedule: Arc<Schedule>,
    posix: Option<PosixTimer>,
}

// SAFETY: a timer's id is a number that any thread of the process can use.
unsafe impl Send for Timers {}

impl Timers {
    pub fn new(thread: u32, schedule: Arc<Schedule>) -> Self {
        Self { thread, schedule, posix: None }
    }
}

impl ThreadControl for Timers {
    fn start_timers(&mut self, period: u64) -> io::Result<Timer> {
        let (thread, schedule) = (self.thread, &self.schedule);
        schedule.started_at.store(clock::read(clock::of_thread(thread)), Relaxed);
        let perf = background::isolated(move || perf(thread, period))
            .unwrap_or(Err(io::ErrorKind::Other.into()));
        let perf = perf.inspect_err(|error| {
            log::debug!(
                "perf_event_open failed ({}), so the kernel's tick limits the rate",
                describe(error)
            );
        });
        let perf = perf.ok();
        let posix = match perf {
            Some(_) => spares_system_calls().then(|| posix(thread, period).ok()).flatten(),
            None => Some(posix(thread, period)?),
        };
        schedule
            .paired_period
            .store(if perf.is_some() && posix.is_some() { period } else { 0 }, Relaxed);
        let kind = if perf.is_some() { Timer::Perf } else { Timer::Posix };
        *schedule.perf.lock().unwrap_or_else(PoisonError::into_inner) = perf;
        self.posix = posix;
        Ok(kind)
    }

    fn stop_timers(&mut self) {
        self.schedule.stop_perf();
        self.posix = None;
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.stop_timers();
    }
}

/// From Linux 5.10 on, a CPU timer's signal waits until the thread leaves the kernel, and so
/// interrupts no blocking call.
fn spares_system_calls() -> bool {
    let Ok(system) = nix::sys::utsname::uname() else { return false };
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0_u32));
    (numbers.next(), numbers.next()) >= (Some(5), Some(10))
}

fn posix(thread: u32, period: u64) -> nix::Result<PosixTimer> {
    let notify = SigevNotify::SigevThreadId {
        signal: Signal::SIGPROF,
        thread_id: thread as i32,
        si_value: MARK,
    };
    let mut timer = PosixTimer::new(clock::of_thread(thread), SigEvent::new(notify))?;
    timer.set(
        Expiration::Interval(Duration::from_nanos(period).into()),
        TimerSetTimeFlags::empty(),
    )?;
    Ok(timer)
}

fn perf(thread: u32, period: u64) -> io::Result<Mmap> {
    let checked =
        |result: i32| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // The id of a thread that has ended can pass to another process, which our signal would kill.
    // SAFETY: signal 0 is only a question.
    checked(unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, 0) } as i32)?;
    let mut attributes = bindings::perf_event_attr {
        size: bindings::PERF_ATTR_SIZE_VER0,
        type_: bindings::PERF_TYPE_SOFTWARE,
        config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = period;
    // A signal raised within the kernel would interrupt a blocking call.
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes outlive the call, and the descriptor that it gives is ours alone.
    let event = unsafe {
        File::from_raw_fd(checked(perf_event_open(&mut attributes, thread as i32, -1, -1, flags))?)
    };
    // SAFETY: nothing reads the mapping.
    let map = unsafe { MmapOptions::new().len(arch::PAGE).map(&event) }?;
    let owner = [F_OWNER_TID, thread as i32];
    // SAFETY: each command gets the argument that it takes.
    unsafe {
        checked(libc::fcntl(event.as_raw_fd(), F_SETSIG, libc::SIGPROF))?;
        checked(libc::fcntl(event.as_raw_fd(), F_SETOWN_EX, &owner))?;
        checked(libc::fcntl(event.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
    }
    Ok(map)
}

//! A POSIX timer on a thread's CPU clock. It holds no descriptor, and neither passes to a child
//! nor survives `exec`. Signal-safe, which the C library's own calls are not.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::time::TimeSpec;
use nix::time::ClockId;

use crate::sys::clock;

/// Marks the signals of our timers.
const MARK: isize = 0x6c6a_7072_6f66;

pub struct PosixTimer(c_int);

impl PosixTimer {
    pub fn new(thread: u32) -> nix::Result<Self> {
        let notify = SigevNotify::SigevSignal { signal: Signal::SIGPROF, si_value: MARK };
        let (mut event, mut id) = (SigEvent::new(notify).sigevent(), 0);
        (event.sigev_notify, event.sigev_notify_thread_id) = (libc::SIGEV_THREAD_ID, thread as i32);
        let clock = clock::of_thread(thread).as_raw();
        // SAFETY: both pointers outlive the call.
        Errno::result(unsafe { libc::syscall(libc::SYS_timer_create, clock, &event, &mut id) })?;
        Ok(Self(id))
    }

    /// Neither may be 0.
    pub fn set(&self, first: u64, gap: u64) {
        let time = |nanos| *TimeSpec::from_duration(Duration::from_nanos(nanos)).as_ref();
        let times = libc::itimerspec { it_value: time(first), it_interval: time(gap) };
        // SAFETY: the timer is ours, and the times outlive the call.
        unsafe { libc::syscall(libc::SYS_timer_settime, self.0, 0, &times, null_mut::<u8>()) };
    }
}

impl Drop for PosixTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

pub fn has_sent(info: &libc::siginfo_t) -> bool {
    // SAFETY: a timer's signal has a value.
    info.si_code == libc::SI_TIMER && unsafe { info.si_value() }.sival_ptr as isize == MARK
}

/// The kernel looks at these timers only this often.
pub fn kernel_tick() -> u64 {
    let tick = ClockId::CLOCK_MONOTONIC_COARSE.res().map_or(0, |tick| tick.tv_nsec() as u64);
    tick.max(clock::SECOND / 1000)
}

/// From Linux 5.10 on, a CPU timer's signal waits until the thread leaves the kernel, and so
/// interrupts no blocking call. Allocates.
pub fn spares_system_calls() -> bool {
    let Ok(system) = nix::sys::utsname::uname() else { return false };
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0_u32));
    (numbers.next(), numbers.next()) >= (Some(5), Some(10))
}

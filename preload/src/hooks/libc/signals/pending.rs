//! A SIGPROF that the host blocks: its own stays pending, and a tick is never shown to it.

use std::ffi::c_int;
use std::ptr::{from_ref, null, null_mut};

use libc::{SIGPROF, siginfo_t, sigset_t, timespec, ucontext_t};

use crate::hooks::libc::stand_in::{exports, originals};
use crate::sources::cpu;
use crate::sys::errno::Errno;
use crate::sys::local;
use crate::sys::signal_mask::{self, Block, PROFILING, bits};

originals! {
    sigpending(*mut sigset_t) -> c_int;
    sigtimedwait(*const sigset_t, *mut siginfo_t, *const timespec) -> c_int;
}

/// Makes the host's signal pending again, and has the thread block it once the handler returns.
///
/// # Safety
/// The context must be that of the running handler.
pub unsafe fn hold(info: &siginfo_t, context: *mut ucontext_t) {
    signal_mask::set_block(Block::Held);
    // SAFETY: the caller vouches for it.
    unsafe { signal_mask::put_profiling(&raw mut (*context).uc_sigmask, true) };
    leave_only_the_hosts(Some(info));
}

fn send_again(info: &siginfo_t) {
    let (process, thread) = (std::process::id(), local::thread_id());
    // SAFETY: the kernel only reads the details. It lets a thread forge them under its own id,
    // which in the second call stands for its process.
    unsafe {
        if info.si_code == libc::SI_TKILL {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, SIGPROF, from_ref(info));
        } else {
            libc::syscall(libc::SYS_rt_sigqueueinfo, thread, SIGPROF, from_ref(info));
        }
    }
}

fn no_details() -> siginfo_t {
    // SAFETY: all zeros is a valid `siginfo_t`.
    unsafe { std::mem::zeroed() }
}

/// For a thread that blocks SIGPROF. True if one of the host's is pending, as it then remains.
pub fn discard_pending_ticks() -> bool {
    let _errno = Errno::keep();
    leave_only_the_hosts(None)
}

/// Takes every pending SIGPROF before it sends the host's again, since the kernel drops one that
/// comes while a tick is pending.
fn leave_only_the_hosts(taken: Option<&siginfo_t>) -> bool {
    let (mut for_thread, mut for_process) = (None, None);
    let pending = std::iter::from_fn(take_pending).filter(|info| cpu::timer_of(info).is_none());
    for info in taken.copied().into_iter().chain(pending) {
        let first = if info.si_code == libc::SI_TKILL { &mut for_thread } else { &mut for_process };
        first.get_or_insert(info);
    }
    for_thread.iter().chain(&for_process).for_each(send_again);
    for_thread.is_some() || for_process.is_some()
}

fn take_pending() -> Option<siginfo_t> {
    let (set, mut info, at_once) = (PROFILING, no_details(), timespec { tv_sec: 0, tv_nsec: 0 });
    let (set, timeout) = (&raw const set, &raw const at_once);
    // SAFETY: all three outlive the call. The C library's is a cancellation point.
    let number =
        unsafe { libc::syscall(libc::SYS_rt_sigtimedwait, set, &raw mut info, timeout, 8) };
    (number == i64::from(SIGPROF)).then_some(info)
}

/// Ticks can come again, if what the host has just taken was the signal that was held.
fn try_to_resume() {
    if signal_mask::block() == Block::Held && signal_mask::are_apart() {
        signal_mask::hide();
    }
}

unsafe fn wait(set: *const sigset_t, details: *mut siginfo_t, timeout: *const timespec) -> c_int {
    let Some(original) = originals::sigtimedwait.get() else { return -1 };
    let mut info = no_details();
    // A thread that sleeps gets no tick, so one can only come at once, and the timeout holds.
    let number = loop {
        // SAFETY: the host's own call, passed on.
        let number = unsafe { original(set, &mut info, timeout) };
        if number != SIGPROF || cpu::timer_of(&info).is_none() {
            break number;
        }
    };
    if number > 0 && !details.is_null() {
        // SAFETY: the caller passes null or room for the details.
        unsafe { details.write(info) };
    }
    try_to_resume();
    number
}

exports! {
    [sigtimedwait](set: *const sigset_t, info: *mut siginfo_t, timeout: *const timespec) -> c_int {
        // SAFETY: the host's own call.
        unsafe { wait(set, info, timeout) }
    }

    [sigwaitinfo](set: *const sigset_t, info: *mut siginfo_t) -> c_int {
        // SAFETY: the host's own call.
        unsafe { wait(set, info, null()) }
    }

    [sigwait](set: *const sigset_t, number: *mut c_int) -> c_int {
        loop {
            // SAFETY: the host's own call.
            match (unsafe { wait(set, null_mut(), null()) }, nix::Error::last_raw()) {
                (-1, libc::EINTR) => {}
                (-1, error) => return error,
                (taken, _) => {
                    // SAFETY: the caller passes room for a number.
                    unsafe { number.write(taken) };
                    return 0;
                }
            }
        }
    }

    [sigpending](set: *mut sigset_t) -> c_int {
        // SAFETY: the host's own call, passed on. If it succeeds, it has filled the set.
        unsafe {
            let result = originals::sigpending.get().map_or(-1, |original| original(set));
            if result == 0 && bits(&*set) & PROFILING != 0 && signal_mask::are_apart() {
                signal_mask::put_profiling(set, discard_pending_ticks());
                try_to_resume();
            }
            result
        }
    }
}

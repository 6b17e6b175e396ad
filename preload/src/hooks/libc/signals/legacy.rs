//! The older signal calls. The C library's would pass us by, so these are built on ours.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, sighandler_t};
use libc::{SIG_BLOCK, SIG_ERR, SIG_IGN, SIG_SETMASK, SIG_UNBLOCK};
use nix::errno::Errno::EINVAL;

use super::actions::exchange;
use super::table::action;
use super::{masks, waits};
use crate::hooks::libc::stand_in::exports;
use crate::sys::signal_mask::{bit, bits, set_of};

const SIG_HOLD: sighandler_t = 2;
/// The flags of `sigvec`, with those of `sigaction`. To interrupt is not to restart.
const VECTOR_FLAGS: [(c_int, c_int); 3] = [(1, SA_ONSTACK), (2, SA_RESTART), (4, SA_RESETHAND)];

/// The signals for which `siginterrupt` has told `signal` not to restart calls.
static INTERRUPTING: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Vector {
    handler: sighandler_t,
    mask: c_int,
    flags: c_int,
}

/// Sets `errno` for a number that no program may use.
fn checked_bit(number: c_int) -> Option<u64> {
    let mut set = set_of(0);
    // SAFETY: the set outlives the call.
    (unsafe { libc::sigaddset(&mut set, number) } == 0).then(|| bit(number))
}

fn set_handler(number: c_int, handler: sighandler_t, flags: c_int, mask: u64) -> sighandler_t {
    if handler == SIG_ERR {
        EINVAL.set();
        return SIG_ERR;
    }
    exchange(number, Some(&action(handler, flags, mask))).map_or(SIG_ERR, |old| old.sa_sigaction)
}

fn change_one(how: c_int, number: c_int) -> c_int {
    checked_bit(number).map(|bit| masks::change(how, bit)).map_or(-1, |_| 0)
}

/// These masks hold the first 32 signals.
fn widened(mask: c_int) -> u64 {
    (mask as u32).into()
}

fn pause_under(mask: u64) -> c_int {
    // SAFETY: the set outlives the call.
    unsafe { waits::sigsuspend(&set_of(mask)) }
}

fn pause_for(number: c_int) -> c_int {
    checked_bit(number).map_or(-1, |bit| pause_under(masks::change(SIG_BLOCK, 0) & !bit))
}

exports! {
    [signal, bsd_signal, ssignal](number: c_int, handler: sighandler_t) -> sighandler_t {
        let Some(bit) = checked_bit(number) else { return SIG_ERR };
        let flags = if INTERRUPTING.load(SeqCst) & bit == 0 { SA_RESTART } else { 0 };
        set_handler(number, handler, flags, bit)
    }

    [sysv_signal, __sysv_signal](number: c_int, handler: sighandler_t) -> sighandler_t {
        set_handler(number, handler, SA_RESETHAND | SA_NODEFER, 0)
    }

    [sigset](number: c_int, handler: sighandler_t) -> sighandler_t {
        let Some(bit) = checked_bit(number) else { return SIG_ERR };
        let new = (handler != SIG_HOLD).then(|| action(handler, 0, 0));
        let Some(old) = exchange(number, new.as_ref()) else { return SIG_ERR };
        let how = if new.is_some() { SIG_UNBLOCK } else { SIG_BLOCK };
        if masks::change(how, bit) & bit == 0 { old.sa_sigaction } else { SIG_HOLD }
    }

    [sigignore](number: c_int) -> c_int {
        exchange(number, Some(&action(SIG_IGN, 0, 0))).map_or(-1, |_| 0)
    }

    [siginterrupt](number: c_int, interrupts: c_int) -> c_int {
        let Some(mut action) = exchange(number, None) else { return -1 };
        if interrupts == 0 {
            INTERRUPTING.fetch_and(!bit(number), SeqCst);
            action.sa_flags |= SA_RESTART;
        } else {
            INTERRUPTING.fetch_or(bit(number), SeqCst);
            action.sa_flags &= !SA_RESTART;
        }
        exchange(number, Some(&action)).map_or(-1, |_| 0)
    }

    [sigvec](number: c_int, new: *const Vector, old: *mut Vector) -> c_int {
        // SAFETY: the caller passes null or a valid vector.
        let new = unsafe { new.as_ref() }.map(|new| {
            let set = VECTOR_FLAGS.iter().filter(|(flag, _)| new.flags & flag != 0);
            let flags = set.fold(SA_RESTART, |flags, (_, flag)| flags ^ flag);
            action(new.handler, flags, widened(new.mask))
        });
        let Some(before) = exchange(number, new.as_ref()) else { return -1 };
        let set = VECTOR_FLAGS.iter().filter(|(_, it)| (before.sa_flags ^ SA_RESTART) & it != 0);
        let (flags, mask) = (set.map(|(flag, _)| flag).sum(), bits(&before.sa_mask) as c_int);
        if !old.is_null() {
            // SAFETY: the caller passes null or room for a vector.
            unsafe { old.write(Vector { handler: before.sa_sigaction, mask, flags }) };
        }
        0
    }

    [sighold](number: c_int) -> c_int { change_one(SIG_BLOCK, number) }
    [sigrelse](number: c_int) -> c_int { change_one(SIG_UNBLOCK, number) }
    [sigblock](mask: c_int) -> c_int { masks::change(SIG_BLOCK, widened(mask)) as c_int }
    [sigsetmask](mask: c_int) -> c_int { masks::change(SIG_SETMASK, widened(mask)) as c_int }
    [siggetmask]() -> c_int { masks::change(SIG_BLOCK, 0) as c_int }
    [sigpause](mask: c_int) -> c_int { pause_under(widened(mask)) }
    [__xpg_sigpause](number: c_int) -> c_int { pause_for(number) }

    [__sigpause](either: c_int, is_number: c_int) -> c_int {
        if is_number == 0 { pause_under(widened(either)) } else { pause_for(either) }
    }
}

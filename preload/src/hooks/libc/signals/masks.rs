//! Stands in for the calls that set and read a thread's mask. See [`signal_mask`].

use std::ffi::c_int;

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t};

use crate::hooks::libc::stand_in::{exports, fail, originals};
use crate::sys::faults;
use crate::sys::signal_mask::{self, Block, PROFILING, bits, set_of};

originals! {
    pthread_sigmask(c_int, *const sigset_t, *mut sigset_t) -> c_int;
}

/// As `pthread_sigmask`.
unsafe fn exchange(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the caller passes null or a valid set.
    let blocked = unsafe { new.as_ref() }.filter(|_| how != SIG_UNBLOCK).map_or(0, bits);
    // SAFETY: the host's own call.
    let error = unsafe { exchange_hiding(how, new, old) };
    faults::note_mask(blocked);
    error
}

unsafe fn exchange_hiding(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    let Some(original) = originals::pthread_sigmask.get() else { return libc::ENOSYS };
    // SAFETY: the caller passes null or a valid set.
    let asked = unsafe { new.as_ref() }.map(bits);
    let names_it = asked.is_some_and(|asked| asked & PROFILING != 0);
    let block = signal_mask::block();
    if block == Block::Plain && !names_it || !signal_mask::are_apart() {
        // SAFETY: the host's own call, passed on.
        return unsafe { original(how, new, old) };
    }
    let blocks = match (asked, how) {
        (Some(_), SIG_SETMASK) => Some(names_it),
        (_, SIG_BLOCK | SIG_UNBLOCK) if names_it => Some(how == SIG_BLOCK),
        _ => None,
    };
    // What the kernel blocks for a running handler, ours too, must stay blocked.
    let hides = blocks == Some(true) && (block == Block::Held || !signal_mask::is_really_blocked());
    if hides {
        signal_mask::set_block(if block == Block::Held { block } else { Block::Hidden });
    } else if blocks == Some(false) {
        signal_mask::set_block(Block::Plain);
    }
    let without = set_of(asked.unwrap_or(0) & !PROFILING);
    // SAFETY: the host's own call, passed on. If it succeeds, it has filled `old`.
    unsafe {
        let error = original(how, if hides { &without } else { new }, old);
        if error == 0 && !old.is_null() && block != Block::Plain {
            signal_mask::put_profiling(old, true);
        }
        if signal_mask::block() == Block::Held {
            signal_mask::hide();
        }
        error
    }
}

/// Changes the host's mask, and gives the one before.
pub fn change(how: c_int, signals: u64) -> u64 {
    let mut old = set_of(0);
    // SAFETY: both sets outlive the call.
    unsafe { exchange(how, &set_of(signals), &mut old) };
    bits(&old)
}

exports! {
    [pthread_sigmask](how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
        // SAFETY: the host's own call.
        unsafe { exchange(how, new, old) }
    }

    [sigprocmask](how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
        // SAFETY: the host's own call.
        match unsafe { exchange(how, new, old) } {
            0 => 0,
            error => fail(nix::Error::from_raw(error)),
        }
    }
}

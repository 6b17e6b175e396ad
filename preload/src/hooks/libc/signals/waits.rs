//! Stands in for the calls that wait under a mask of their own, or hand the mask to a new thread.

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::Ordering::SeqCst;

use libc::sigset_t;

use crate::hooks::libc::stand_in::{fail, stand_ins};
use crate::sys::signal_mask::{self, Block, PROFILING, bits, revealed};
use crate::sys::{faults, local};

type Opaque = *mut c_void;
type Mask = *const sigset_t;

/// A mask that opens SIGPROF must let in the host's own, and not end the wait for a tick.
unsafe fn waiting(mask: Mask, call: impl Fn() -> c_int) -> c_int {
    // SAFETY: the caller passes null or a valid set.
    let mask = unsafe { mask.as_ref() }.map(bits);
    // A tick that ends the wait has this mask, and its context shows the one before.
    faults::note_mask(mask.unwrap_or(0));
    let opens = || mask.is_some_and(|mask| mask & PROFILING == 0);
    if signal_mask::block() == Block::Plain || !opens() {
        return call();
    }
    revealed(|| {
        loop {
            local::with(|local| {
                local.has_ticked.store(false, SeqCst);
                local.has_handled.store(false, SeqCst);
            });
            let result = call();
            let has_only_ticked =
                local::with(|it| it.has_ticked.load(SeqCst) && !it.has_handled.load(SeqCst));
            if !(result == -1 && nix::Error::last() == nix::Error::EINTR && has_only_ticked) {
                return result;
            }
        }
    })
}

fn missing() -> c_int {
    fail(nix::Error::ENOSYS)
}

/// C11's `thrd_error`.
const THREAD_ERROR: c_int = 2;

stand_ins! {
    waiting[mask]: sigsuspend(mask: Mask) -> c_int, or missing();
    waiting[mask]: __sigsuspend(mask: Mask) -> c_int, or missing();
    waiting[mask]: ppoll(files: Opaque, count: c_ulong, timeout: Opaque, mask: Mask)
        -> c_int, or missing();
    waiting[mask]: __ppoll_chk(
        files: Opaque, count: c_ulong, timeout: Opaque, mask: Mask, room: usize
    ) -> c_int, or missing();
    waiting[mask]: pselect(
        count: c_int, read: Opaque, write: Opaque, failed: Opaque, timeout: Opaque, mask: Mask
    ) -> c_int, or missing();
    waiting[mask]: epoll_pwait(file: c_int, events: Opaque, room: c_int, timeout: c_int, mask: Mask)
        -> c_int, or missing();
    waiting[mask]: epoll_pwait2(
        file: c_int, events: Opaque, room: c_int, timeout: Opaque, mask: Mask
    ) -> c_int, or missing();
    revealed: pthread_create(thread: Opaque, options: Opaque, start: Opaque, argument: Opaque)
        -> c_int, or libc::ENOSYS;
    revealed: thrd_create(thread: Opaque, start: Opaque, argument: Opaque)
        -> c_int, or THREAD_ERROR;
}

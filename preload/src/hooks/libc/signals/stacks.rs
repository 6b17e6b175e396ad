//! Stands in for `sigaltstack`. See [`alternate_stack`].

use std::ffi::c_int;

use libc::{SS_DISABLE, SS_ONSTACK, stack_t};
use nix::errno::Errno::{EINVAL, ENOMEM, EPERM};

use crate::hooks::libc::stand_in::{exports, fail, originals};
use crate::sys::alternate_stack::{self, AUTODISARM};
use crate::sys::{arch, process};

originals! {
    sigaltstack(*const stack_t, *mut stack_t) -> c_int;
}

unsafe fn exchange(new: *const stack_t, old: *mut stack_t) -> c_int {
    let Some(mut before) = alternate_stack::hosts().filter(|_| process::is_current()) else {
        // SAFETY: the host's own call, passed on.
        return originals::sigaltstack.get().map_or(-1, |original| unsafe { original(new, old) });
    };
    let here = arch::registers().sp as usize;
    // A handler stays on our stack if its frame does not fit the host's.
    let is_on_it = alternate_stack::is_on(&before, here)
        || before.ss_size != 0 && alternate_stack::ours().contains(&here);
    // SAFETY: the caller passes null or a valid stack.
    if let Some(new) = unsafe { new.as_ref() } {
        match new.ss_flags & !AUTODISARM {
            _ if is_on_it => return fail(EPERM),
            0 | SS_ONSTACK if new.ss_size < libc::MINSIGSTKSZ => return fail(ENOMEM),
            0 | SS_ONSTACK | SS_DISABLE => alternate_stack::set_hosts(new),
            _ => return fail(EINVAL),
        }
    }
    if !old.is_null() {
        before.ss_flags |= if is_on_it { SS_ONSTACK } else { 0 };
        // SAFETY: the caller passes null or room for a stack.
        unsafe { old.write(before) };
    }
    0
}

exports! {
    [sigaltstack](new: *const stack_t, old: *mut stack_t) -> c_int {
        // SAFETY: the host's own call.
        unsafe { exchange(new, old) }
    }
}

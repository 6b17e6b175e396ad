//! Stands in for the calls that save the kernel's mask and jump back to it. That the host blocks
//! SIGPROF is noted beside it, in a word of the set that neither kernel nor C library uses.

use std::ffi::c_int;

use libc::{sigset_t, ucontext_t};

use crate::hooks::libc::stand_in::originals;
use crate::sys::arch::{self, JumpBuffer};
use crate::sys::faults;
use crate::sys::signal_mask::{self, Block};

const SPARE_WORD: usize = 15;
const HIDDEN: u64 = u64::from_le_bytes(*b"ljprof:1");

unsafe fn note(mask: *mut sigset_t) {
    let word = if signal_mask::block() == Block::Plain { 0 } else { HIDDEN };
    // SAFETY: the caller passes a whole set.
    unsafe { mask.cast::<u64>().add(SPARE_WORD).write(word) };
}

unsafe fn recall(mask: *const sigset_t) {
    // SAFETY: the caller passes a whole set.
    let (word, saved) =
        unsafe { (mask.cast::<u64>().add(SPARE_WORD).read(), signal_mask::bits(&*mask)) };
    faults::note_mask(saved);
    let block = match (word == HIDDEN, saved & signal_mask::PROFILING != 0) {
        (false, _) => Block::Plain,
        (true, false) => Block::Hidden,
        (true, true) => Block::Held,
    };
    if block != signal_mask::block() && signal_mask::are_apart() {
        signal_mask::set_block(block);
    } else if block == Block::Hidden && signal_mask::block() == Block::Plain {
        // The context has come from a thread that runs Lua, and this one runs none.
        // SAFETY: the same, and it is one that `note` has written to.
        unsafe { signal_mask::put_profiling(mask.cast_mut(), true) };
    }
}

/// Each body runs before its namesake in the C library, with the same two arguments.
macro_rules! preludes {
    ($([$($name:ident),+] $arguments:tt $body:block)+) => {
        originals! { $($($name() -> ();)+)+ }
        $($(
            mod $name {
                use super::*;

                pub unsafe extern "C" fn prelude $arguments -> usize {
                    // SAFETY: the host passes what the C library's function needs.
                    unsafe { $body };
                    originals::$name.get().map_or(0, |original| original as usize)
                }
            }
            arch::with_prelude!($name, $name::prelude);
        )+)+
    };
}

preludes! {
    [__sigsetjmp](buffer: *mut JumpBuffer, saves_mask: c_int) {
        if saves_mask != 0 {
            note(&raw mut (*buffer).mask);
        }
    }
    [setjmp](buffer: *mut JumpBuffer) {
        note(&raw mut (*buffer).mask);
    }
    [siglongjmp, longjmp, _longjmp, __longjmp_chk](buffer: *const JumpBuffer) {
        if (*buffer).has_mask != 0 {
            recall(&raw const (*buffer).mask);
        }
    }
    [getcontext](context: *mut ucontext_t) {
        note(&raw mut (*context).uc_sigmask);
    }
    [setcontext](context: *const ucontext_t) {
        recall(&raw const (*context).uc_sigmask);
    }
    [swapcontext](old: *mut ucontext_t, new: *const ucontext_t) {
        note(&raw mut (*old).uc_sigmask);
        recall(&raw const (*new).uc_sigmask);
    }
}

//! Our signal handler: takes what is ours, and leaves the rest to the host.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SIGPROF, siginfo_t, ucontext_t};

use super::{crashes, delivery, pending, table};
use crate::pipeline::PIPELINE;
use crate::registry::context::InHandler;
use crate::sources::cpu;
use crate::sys::arch::{self, SignalFrame};
use crate::sys::errno::Errno;
use crate::sys::signal_mask::{self, Block};
use crate::sys::{cancellation, local};

arch::signal_entry!(entry => on_signal);

pub fn address() -> libc::sighandler_t {
    entry as *const () as usize
}

unsafe extern "C-unwind" fn on_signal(
    number: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
    stack: usize,
) {
    // SAFETY: this is the handler, and these are its arguments.
    unsafe {
        let frame = SignalFrame::of(info, context, stack);
        let is_taken = match table::is_shared(number) {
            true => take(number, info, context),
            false => {
                crashes::is_shared(number)
                    && frame.is_some()
                    && crashes::take(number, info, context)
            }
        };
        if !is_taken {
            delivery::deliver(number, info, context, frame);
        }
    }
}

/// False if the host is to have the signal now.
#[inline(never)]
unsafe fn take(number: c_int, info: *mut siginfo_t, context: *mut ucontext_t) -> bool {
    let _errno = Errno::keep();
    if number != SIGPROF {
        cancellation::out_of_reach(|| PIPELINE.get().inspect(|pipeline| pipeline.toggle()));
        return false;
    }
    // SAFETY: the caller is the handler, and the kernel gave it both.
    unsafe {
        let sample = || cpu::on_signal(InHandler::assume(), &*info, &*context);
        if cancellation::out_of_reach(|| crashes::during_sample(context, sample)) {
            local::with(|local| local.has_ticked.store(true, Relaxed));
            return true;
        }
        let is_blocked = signal_mask::block() != Block::Plain;
        if is_blocked {
            pending::hold(&*info, context);
        }
        is_blocked
    }
}

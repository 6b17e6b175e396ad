//! Does what the kernel would have done with the host's action: runs its handler on the stack
//! that it expects, and undoes what that did to the mask and the alternate stack.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SIG_DFL, SIG_IGN, siginfo_t, ucontext_t};

use super::crashes;
use super::table::{self, Kept};
use crate::sys::alternate_stack::{self, AUTODISARM};
use crate::sys::arch::SignalFrame;
use crate::sys::signal_mask::{self, Block, PROFILING, bit};
use crate::sys::{faults, local};

type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t);

/// # Safety
/// These must be the arguments of our handler, which must have nothing left to drop.
#[inline(always)]
pub unsafe fn deliver(
    number: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
    frame: Option<SignalFrame>,
) {
    let Some(kept) = table::kept(number) else { return };
    // SAFETY: the host gave this as a handler; one that takes one argument ignores two.
    unsafe {
        match (kept.handler.load(SeqCst), frame) {
            (SIG_DFL | SIG_IGN, _) => act_without_handler(number, kept),
            (handler, None) => {
                std::mem::transmute::<usize, Handler>(handler)(number, info, context)
            }
            (_, Some(frame)) => match rightful_start(frame, kept.flags()) {
                Some(start) => frame.move_to(start, alternate_stack::ours().end, number, run),
                None => run(number, info, context),
            },
        }
    }
}

#[inline(never)]
fn act_without_handler(number: c_int, kept: &Kept) {
    let is_ours_to_end = number == libc::SIGPROF || crashes::is_shared(number);
    if is_ours_to_end && kept.handler.load(SeqCst) == SIG_DFL {
        table::exchange_real(number, Some(&kept.get()));
        // SAFETY: raising a signal has no preconditions.
        unsafe { libc::raise(number) };
    }
}

/// Where the frame would be, if it is at the top of our stack instead. Moving it there frees ours
/// for ticks, however the host's handler ends.
#[inline(never)]
fn rightful_start(frame: SignalFrame, flags: c_int) -> Option<usize> {
    let (ours, hosts) = (alternate_stack::ours(), alternate_stack::hosts()?);
    if !ours.contains(&frame.start()) || ours.contains(&frame.interrupted_stack()) {
        return None;
    }
    let is_on_it = alternate_stack::is_on(&hosts, frame.interrupted_stack());
    let enters_it = flags & SA_ONSTACK != 0 && hosts.ss_size != 0 && !is_on_it;
    let limit = if enters_it { hosts.ss_sp as usize + hosts.ss_size } else { frame.end_in_place() };
    let start = frame.start_below(ours.end, limit);
    (!(enters_it || is_on_it) || start > hosts.ss_sp as usize).then_some(start)
}

/// Its own frame is small, since the host has sized the stack for its handler alone.
unsafe extern "C-unwind" fn run(number: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    let Some(kept) = table::kept(number) else { return };
    let handler = kept.handler.load(SeqCst);
    if matches!(handler, SIG_DFL | SIG_IGN) {
        return act_without_handler(number, kept);
    }
    // SAFETY: the context is the kernel's, and the host gave this as a handler.
    unsafe {
        let before = Before::enter(number, kept, context);
        std::mem::transmute::<usize, Handler>(handler)(number, info, context);
        before.restore(context);
    }
}

/// What returning from a handler puts back.
struct Before {
    block: Block,
    was_really_blocked: bool,
    stack: Option<libc::stack_t>,
}

impl Before {
    #[inline(never)]
    unsafe fn enter(number: c_int, kept: &Kept, context: *mut ucontext_t) -> Self {
        local::with(|local| local.has_handled.store(true, Relaxed));
        let (block, stack) = (signal_mask::block(), alternate_stack::hosts());
        if stack.is_some_and(|stack| stack.ss_flags & AUTODISARM != 0) {
            alternate_stack::set_hosts(&alternate_stack::NONE);
        }
        // SAFETY: the caller vouches for the context.
        let interrupted = unsafe { signal_mask::bits(&(*context).uc_sigmask) };
        if block != Block::Plain {
            // SAFETY: the same.
            unsafe { signal_mask::put_profiling(&raw mut (*context).uc_sigmask, true) };
        }
        faults::note_mask(kept.mask() | bit(number));
        // For any other signal, the kernel has done these.
        let is_shared = table::is_shared(number);
        if kept.flags() & SA_RESETHAND != 0 && (is_shared || crashes::is_shared(number)) {
            kept.handler.store(SIG_DFL, SeqCst);
        }
        if is_shared {
            let itself = if kept.flags() & SA_NODEFER == 0 { bit(number) } else { 0 };
            signal_mask::change_real(libc::SIG_SETMASK, interrupted | kept.mask() | itself);
        }
        Self { block, was_really_blocked: interrupted & PROFILING != 0, stack }
    }

    #[inline(never)]
    unsafe fn restore(&self, context: *mut ucontext_t) {
        self.stack.as_ref().map(alternate_stack::set_hosts);
        // SAFETY: the caller vouches for the context, whose mask the handler may have changed.
        unsafe {
            let mask = &raw mut (*context).uc_sigmask;
            faults::note_mask(signal_mask::bits(&*mask));
            let is_blocked = signal_mask::bits(&*mask) & PROFILING != 0;
            signal_mask::set_block(if is_blocked { self.block } else { Block::Plain });
            if self.block != Block::Plain {
                signal_mask::put_profiling(mask, is_blocked && self.was_really_blocked);
            }
        }
    }
}

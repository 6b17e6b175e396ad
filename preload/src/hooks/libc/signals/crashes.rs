//! Shares SIGSEGV and SIGBUS. A fault in a read of ours makes that read fail, and every other has
//! the effect that it would without us.
//!
//! The kernel has our handler with the host's own mask and flags, even for the default action.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use libc::{SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, siginfo_t, ucontext_t};

use super::table::{self, Kept, action, exchange_real, has_handler};
use crate::sys::errno::Errno;
use crate::sys::signal_mask::{self, bit, bits};
use crate::sys::{alternate_stack, arch, faults, local, process};

/// What a tick's handler blocks.
pub const TICK_MASK: u64 = !faults::MASK;
/// No mask holds these.
const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
/// The causes that lie in the interrupted instruction, which faults again if it is run again.
const OF_AN_INSTRUCTION: std::ops::RangeInclusive<c_int> = 1..=4;

static ARE_SHARED: AtomicBool = AtomicBool::new(false);

/// The signals that were sent during a sample, in the order of `faults::SIGNALS`.
type Held = [Cell<Option<siginfo_t>>; 2];

pub fn are_shared() -> bool {
    ARE_SHARED.load(SeqCst)
}

pub fn is_shared(number: c_int) -> bool {
    faults::SIGNALS.contains(&number) && are_shared()
}

pub fn claim(handler: usize) {
    for number in faults::SIGNALS {
        if let Some((kept, host)) = table::kept(number).zip(exchange_real(number, None)) {
            kept.set(&host);
            install(number, kept, handler);
        }
    }
    ARE_SHARED.store(true, SeqCst);
}

/// For a host that is about to filter its system calls, since the default action takes us some.
pub fn release() {
    // The child of `vfork` shares our memory with a parent that goes on as before.
    if !process::is_current() {
        return;
    }
    faults::note_bypass();
    for number in faults::SIGNALS.into_iter().filter(|&number| is_shared(number)) {
        let is_ours =
            exchange_real(number, None).is_some_and(|it| faults::is_handler(it.sa_sigaction));
        if let Some(kept) = table::kept(number).filter(|_| is_ours) {
            exchange_real(number, Some(&kept.get()));
        }
    }
    ARE_SHARED.store(false, SeqCst);
}

pub fn install(number: c_int, kept: &Kept, handler: usize) {
    let host = kept.get();
    // Only the kernel can ignore a signal, for this program and the next.
    if host.sa_sigaction == SIG_IGN {
        faults::note_no_handler(number);
        exchange_real(number, Some(&host));
        return;
    }
    let ours = match has_handler(&host) {
        // A fault of ours must not use up a handler that runs once.
        true => action(handler, host.sa_flags & !SA_RESETHAND | SA_SIGINFO, kept.mask()),
        false => action(handler, SA_SIGINFO | SA_ONSTACK, u64::MAX),
    };
    exchange_real(number, Some(&ours));
    faults::note_handler(number, handler);
}

/// False if the host's handler is to have the signal now.
///
/// # Safety
/// These must be the arguments that the kernel has given our handler.
#[inline(never)]
pub unsafe fn take(number: c_int, info: *mut siginfo_t, context: *mut ucontext_t) -> bool {
    let held = local::with(|local| local.faults.held.load(Relaxed)).cast::<Held>();
    // SAFETY: the caller vouches for both, and `held` is set only while its sample lasts.
    unsafe {
        let (info, held, code) = (&*info, held.as_ref(), (*info).si_code);
        let repeats = OF_AN_INSTRUCTION.contains(&code)
            || code == libc::SI_KERNEL && arch::is_refused_instruction(context);
        if repeats && arch::fail_load(context) {
            return true;
        }
        let mask = (&raw mut (*context).uc_sigmask).cast::<u64>();
        let is_in_tick = mask.read() | UNBLOCKABLE == TICK_MASK
            && alternate_stack::ours().contains(&(context as usize));
        match (repeats, held) {
            // The host's handler cannot run within a sample, so it is no help with a bug of ours.
            (true, Some(_)) => restore_default(number),
            (false, Some(held)) => held[usize::from(number == libc::SIGBUS)].set(Some(*info)),
            (false, None) if is_in_tick => {
                mask.write(mask.read() | bit(number));
                send_again(info);
            }
            _ if table::kept(number).is_some_and(|it| it.handler.load(SeqCst) != SIG_DFL) => {
                return false;
            }
            // Either way the process ends with the registers and the details of the first time.
            (true, None) => restore_default(number),
            (false, None) => {
                restore_default(number);
                send_again(info);
            }
        }
    }
    true
}

/// Runs a sample, during which the two signals are open. One that is sent meanwhile waits.
///
/// # Safety
/// The context must be that of the running handler.
#[inline(always)]
pub unsafe fn during_sample<T>(context: *const ucontext_t, sample: impl FnOnce() -> T) -> T {
    // SAFETY: the caller vouches for it.
    faults::note_mask(unsafe { bits(&(*context).uc_sigmask) });
    let held = Held::default();
    let publish = |held: *const Held| {
        compiler_fence(SeqCst);
        local::with(|local| local.faults.held.store(held.cast_mut().cast(), Relaxed));
        compiler_fence(SeqCst);
    };
    publish(&held);
    let result = sample();
    publish(std::ptr::null());
    for held in &held {
        held.get().inspect(send_again);
    }
    result
}

fn restore_default(number: c_int) {
    let _errno = Errno::keep();
    faults::note_no_handler(number);
    exchange_real(number, Some(&action(SIG_DFL, 0, 0)));
}

/// It comes when the running handler has returned.
#[cold]
fn send_again(info: &siginfo_t) {
    signal_mask::change_real(libc::SIG_BLOCK, bit(info.si_signo));
    faults::note_mask(faults::MASK);
    let (process, thread) = (std::process::id() as usize, local::thread_id() as usize);
    let details = std::ptr::from_ref(info) as usize;
    let arguments = [process, thread, info.si_signo as usize, details, 0, 0];
    // SAFETY: the kernel only reads the details, which it lets a thread forge for itself.
    unsafe { arch::system_call(libc::SYS_rt_tgsigqueueinfo, arguments) };
}

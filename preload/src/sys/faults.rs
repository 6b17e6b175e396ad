//! Whether a fault in a read of ours would come to our handler, on this thread. Signal-safe.
//!
//! The stand-ins for the C library tell at once of what could keep it away. The kernel is asked
//! now and then too, for the sake of a host that goes round them.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::signal_mask::{self, bit};
use super::{arch, local};

pub const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
pub const MASK: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS);
/// How many times the kernel's answer is used again.
const REUSES: u8 = u8::MAX;
/// Most masks are gone again at once.
const REUSES_OF_A_MASK: u8 = 8;

/// Our handler, once it has been installed.
static HANDLER: AtomicUsize = AtomicUsize::new(0);
/// The signals that it is installed for.
static HANDLED: AtomicU64 = AtomicU64::new(0);
static IS_BYPASSED: AtomicBool = AtomicBool::new(false);

/// To be called once the kernel has it.
pub fn note_handler(number: c_int, handler: usize) {
    HANDLER.store(handler, Relaxed);
    HANDLED.fetch_or(bit(number), SeqCst);
}

/// To be called before the kernel gets another action.
pub fn note_no_handler(number: c_int) {
    HANDLED.fetch_and(!bit(number), SeqCst);
}

/// For good: the host can change the actions without our knowing.
pub fn note_bypass() {
    IS_BYPASSED.store(true, SeqCst);
}

/// For a mask that the calling thread has, or is about to.
#[inline]
pub fn note_mask(mask: u64) {
    if mask & MASK != 0 {
        remember(false, REUSES_OF_A_MASK);
    }
}

pub fn is_handler(address: usize) -> bool {
    address == HANDLER.load(Relaxed)
}

pub fn have_been_handled() -> bool {
    HANDLER.load(Relaxed) != 0
}

#[inline]
pub fn are_caught() -> bool {
    if HANDLED.load(Relaxed) != MASK || IS_BYPASSED.load(Relaxed) {
        return false;
    }
    local::with(|local| match local.faults.reuses.load(Relaxed).checked_sub(1) {
        Some(left) => local.faults.reuses.store(left, Relaxed),
        None => ask_the_kernel(),
    });
    local::with(|local| local.faults.are_caught.load(Relaxed))
}

#[inline]
fn remember(are_caught: bool, reuses: u8) {
    local::with(|local| {
        local.faults.are_caught.store(are_caught, Relaxed);
        local.faults.reuses.store(reuses, Relaxed);
    });
}

#[cold]
fn ask_the_kernel() {
    let is_ours = |number: c_int| {
        // The kernel's action is four words, of which the handler is the first.
        let mut action = [0_usize; 4];
        let arguments = [number as usize, 0, action.as_mut_ptr() as usize, 8, 0, 0];
        // SAFETY: it only fills `action`.
        unsafe { arch::system_call(libc::SYS_rt_sigaction, arguments) };
        is_handler(action[0])
    };
    let are_open = signal_mask::change_real(libc::SIG_BLOCK, 0) & MASK == 0;
    remember(are_open && SIGNALS.into_iter().all(is_ours), REUSES);
}

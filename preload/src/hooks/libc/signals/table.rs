//! The actions that the host has set, where the kernel has our handler in their place.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, sigaction, sighandler_t};

use crate::hooks::libc::stand_in::originals;
use crate::sys::signal_mask::{bit, bits, set_of};

pub const SIGNALS: c_int = 64;

pub struct Kept {
    pub handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static ACTIONS: [Kept; SIGNALS as usize] = [const { Kept::new() }; _];
/// The signals that we use too: SIGPROF and the toggle.
static SHARED: AtomicU64 = AtomicU64::new(0);

originals! {
    sigaction(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
}

/// # Safety
/// The code at `address` must do what `sigaction` does.
pub unsafe fn move_original_sigaction(address: u64) {
    // SAFETY: the caller vouches for it.
    unsafe { originals::sigaction.move_to(address) };
}

pub fn kept(number: c_int) -> Option<&'static Kept> {
    ACTIONS.get(usize::try_from(number).ok()?.checked_sub(1)?)
}

pub fn share(number: c_int) {
    SHARED.fetch_or(bit(number), SeqCst);
}

pub fn is_shared(number: c_int) -> bool {
    kept(number).is_some() && SHARED.load(SeqCst) & bit(number) != 0
}

pub fn shared() -> impl Iterator<Item = (c_int, &'static Kept)> {
    (1..).zip(&ACTIONS).filter(|&(number, _)| is_shared(number))
}

pub fn action(handler: sighandler_t, flags: c_int, mask: u64) -> sigaction {
    sigaction { sa_sigaction: handler, sa_mask: set_of(mask), sa_flags: flags, sa_restorer: None }
}

pub fn has_handler(action: &sigaction) -> bool {
    !matches!(action.sa_sigaction, SIG_DFL | SIG_IGN)
}

/// Gives the kernel's action before the call, or sets `errno`.
pub fn exchange_real(number: c_int, new: Option<&sigaction>) -> Option<sigaction> {
    let (new, mut old) = (new.map_or(std::ptr::null(), std::ptr::from_ref), action(SIG_DFL, 0, 0));
    // SAFETY: both actions outlive the call.
    (unsafe { originals::sigaction.get()?(number, new, &mut old) } == 0).then_some(old)
}

impl Kept {
    pub const fn new() -> Self {
        Self {
            handler: AtomicUsize::new(SIG_DFL),
            flags: AtomicI32::new(0),
            mask: AtomicU64::new(0),
        }
    }

    pub fn flags(&self) -> c_int {
        self.flags.load(SeqCst)
    }

    pub fn mask(&self) -> u64 {
        self.mask.load(SeqCst)
    }

    pub fn get(&self) -> sigaction {
        action(self.handler.load(SeqCst), self.flags(), self.mask())
    }

    pub fn set(&self, host: &sigaction) {
        self.flags.store(host.sa_flags, SeqCst);
        self.mask.store(bits(&host.sa_mask) & !(bit(libc::SIGKILL) | bit(libc::SIGSTOP)), SeqCst);
        self.handler.store(host.sa_sigaction, SeqCst);
    }
}

//! A thread's signal mask: the kernel's, and the one that the host believes in. Signal-safe.
//!
//! They differ only on a thread that runs Lua, and only in SIGPROF, which stays open for our ticks.
//! Calls of `pthread_sigmask`, even our own, see and set the host's mask.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use libc::{SIG_BLOCK, SIG_UNBLOCK, sigset_t};
use once_cell::sync::OnceCell;

use super::{arch, local, next, process};

pub const PROFILING: u64 = bit(libc::SIGPROF);

/// Told, on the thread itself, when it enters or leaves `Block::Held`. Signal-safe.
pub static ON_HOLD: OnceCell<fn(bool)> = OnceCell::new();

/// What the kernel's mask does not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    /// Nothing: it is the host's mask.
    Plain,
    /// The host blocks SIGPROF.
    Hidden,
    /// So does the kernel for now, since one of the host's own must stay pending.
    Held,
}

pub const fn bit(number: c_int) -> u64 {
    1 << (number - 1)
}

pub fn bits(set: &sigset_t) -> u64 {
    // SAFETY: a signal set begins with the 64 bits that the kernel uses.
    unsafe { std::ptr::from_ref(set).cast::<u64>().read() }
}

pub fn set_of(bits: u64) -> sigset_t {
    // SAFETY: all zeros is the empty set, and it begins with the 64 bits that the kernel uses.
    unsafe {
        let mut set: sigset_t = std::mem::zeroed();
        (&raw mut set).cast::<u64>().write(bits);
        set
    }
}

/// Puts SIGPROF into a set, or takes it out.
///
/// # Safety
/// The set's first 64 bits must be writable. The kernel's sets have no more.
pub unsafe fn put_profiling(set: *mut sigset_t, is_in: bool) {
    let set = set.cast::<u64>();
    // SAFETY: the caller vouches for it.
    unsafe { set.write(set.read() & !PROFILING | if is_in { PROFILING } else { 0 }) };
}

/// Changes the kernel's mask, and gives the one before.
pub fn change_real(how: c_int, bits: u64) -> u64 {
    let mut old = 0_u64;
    let arguments = [how as usize, &raw const bits as usize, &raw mut old as usize, 8, 0, 0];
    // SAFETY: both sets outlive the call.
    unsafe { arch::system_call(libc::SYS_rt_sigprocmask, arguments) };
    old
}

pub fn is_really_blocked() -> bool {
    change_real(SIG_BLOCK, 0) & PROFILING != 0
}

// A handler of the host's may return on another thread, so neither of these two is inlined.
#[inline(never)]
pub fn block() -> Block {
    match local::with(|local| local.mask.block.load(SeqCst)) {
        0 => Block::Plain,
        1 => Block::Hidden,
        _ => Block::Held,
    }
}

#[inline(never)]
pub fn set_block(block: Block) {
    let before = local::with(|local| local.mask.block.swap(block as u8, SeqCst));
    let is_held = block == Block::Held;
    if is_held != (before == Block::Held as u8) {
        ON_HOLD.get().inspect(|tell| tell(is_held));
    }
}

/// Keeps the two masks apart from now on, if the host's calls come to us.
pub fn adopt() {
    if next::are_we_in_front() {
        local::with(|local| local.mask.is_adopted.store(true, Relaxed));
        if is_really_blocked() {
            hide();
        }
    }
}

/// Whether the masks are kept apart here. In a child of `vfork`, it makes them one.
pub fn are_apart() -> bool {
    if !local::with(|local| local.mask.is_adopted.load(Relaxed)) {
        return false;
    }
    if process::is_current() {
        return true;
    }
    let child = std::process::id();
    let is_new = local::with(|local| local.mask.revealed_in.swap(child, Relaxed)) != child;
    if is_new && block() != Block::Plain {
        change_real(SIG_BLOCK, PROFILING);
    }
    false
}

/// For a thread on which the host blocks SIGPROF. If one of its own is pending, that is held anew.
pub fn hide() {
    set_block(Block::Hidden);
    change_real(SIG_UNBLOCK, PROFILING);
}

/// Gives the kernel the host's mask during a call that passes it on or swaps it.
pub fn revealed<T>(call: impl FnOnce() -> T) -> T {
    if block() == Block::Plain || !are_apart() {
        return call();
    }
    let was_open = change_real(SIG_BLOCK, PROFILING) & PROFILING == 0;
    let is_ours_to_open = was_open || block() == Block::Held;
    set_block(Block::Plain);
    let result = call();
    if is_ours_to_open {
        hide();
    } else {
        set_block(Block::Hidden);
    }
    result
}

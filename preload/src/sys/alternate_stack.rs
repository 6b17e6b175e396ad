//! Takes the kernel's signal frames, for which neither a fiber's stack nor the host's alternate one
//! may have room. The host's is kept aside, for `sigaltstack` and for its handlers. Signal-safe.

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SS_DISABLE, SS_ONSTACK, stack_t};

use super::stack::Stack;
use super::{arch, local, next};

const BYTES: usize = 512 << 10;
/// A host's stack of this size has room for its handlers and a tick.
const ROOMY: usize = 64 << 10;
pub const AUTODISARM: c_int = 1 << 31;
pub const NONE: stack_t = stack_t { ss_sp: std::ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

pub struct AlternateStack(Stack);

impl AlternateStack {
    pub fn new() -> io::Result<Self> {
        Stack::new(BYTES).map(Self)
    }

    /// For the calling thread, which must withdraw it before it is dropped.
    pub fn install(&self) {
        let host = hosts().unwrap_or_else(current);
        // The host would see our stack in place of its own, which is only better than a crash.
        if !next::are_we_in_front() && host.ss_size >= ROOMY {
            return;
        }
        if set(&stack_t { ss_sp: self.0.bottom(), ss_flags: 0, ss_size: BYTES }) {
            set_hosts(&host);
            local::with(|local| local.stacks.ours.store(self.0.bottom() as usize, Relaxed));
        }
    }

    /// The host's stack stays aside: the thread is ending, and a last tick may yet come.
    pub fn withdraw(&self) {
        if current().ss_sp == self.0.bottom() {
            set(&NONE);
        }
        local::with(|local| local.stacks.ours.store(0, Relaxed));
    }
}

pub fn ours() -> Range<usize> {
    let bottom = local::with(|local| local.stacks.ours.load(Relaxed));
    bottom..if bottom == 0 { 0 } else { bottom + BYTES }
}

/// The bytes of ours that are free below the caller, or 0 if it runs elsewhere.
#[inline]
pub fn room() -> usize {
    let (ours, here) = (ours(), arch::registers().sp as usize);
    if ours.contains(&here) { here - ours.start } else { 0 }
}

/// The stack that the host has set, if it is kept aside.
#[inline(never)]
pub fn hosts() -> Option<stack_t> {
    local::with(|local| {
        let local::Stacks { bottom, size, flags, is_kept_aside, .. } = &local.stacks;
        is_kept_aside.load(Relaxed).then(|| stack_t {
            ss_sp: bottom.load(Relaxed) as *mut c_void,
            ss_flags: flags.load(Relaxed),
            ss_size: size.load(Relaxed),
        })
    })
}

#[inline(never)]
pub fn set_hosts(stack: &stack_t) {
    let is_disabled = stack.ss_flags & SS_DISABLE != 0;
    local::with(|local| {
        let local::Stacks { bottom, size, flags, is_kept_aside, .. } = &local.stacks;
        // A signal that comes in between finds no stack, and not half of one.
        size.store(0, Relaxed);
        bottom.store(if is_disabled { 0 } else { stack.ss_sp as usize }, Relaxed);
        flags.store(stack.ss_flags & !SS_ONSTACK, Relaxed);
        size.store(if is_disabled { 0 } else { stack.ss_size }, Relaxed);
        is_kept_aside.store(true, Relaxed);
    });
}

/// As the kernel sees it, for which a thread is never on a stack that disarms itself.
pub fn is_on(stack: &stack_t, pointer: usize) -> bool {
    stack.ss_flags & AUTODISARM == 0
        && pointer.wrapping_sub(stack.ss_sp as usize + 1) < stack.ss_size
}

fn current() -> stack_t {
    let mut stack = NONE;
    // SAFETY: it only fills `stack`.
    unsafe { libc::syscall(libc::SYS_sigaltstack, 0_usize, &raw mut stack) };
    stack
}

fn set(stack: &stack_t) -> bool {
    // SAFETY: a stack of ours is withdrawn before it is unmapped.
    unsafe { libc::syscall(libc::SYS_sigaltstack, std::ptr::from_ref(stack), 0_usize) == 0 }
}

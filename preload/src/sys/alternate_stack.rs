//! Takes the kernel's signal frames, unless the host has a stack for that: a fiber's own may have
//! no room for one.

use std::ffi::c_void;
use std::io;

use super::stack::Stack;

const BYTES: usize = 512 << 10;

pub struct AlternateStack(Stack);

impl AlternateStack {
    pub fn new() -> io::Result<Self> {
        Stack::new(BYTES).map(Self)
    }

    /// For the calling thread, which must withdraw it before it is dropped.
    pub fn install(&self) {
        if current().ss_flags & libc::SS_DISABLE != 0 {
            set(self.0.bottom(), self.0.size(), 0);
        }
    }

    pub fn withdraw(&self) {
        if current().ss_sp == self.0.bottom() {
            set(std::ptr::null_mut(), 0, libc::SS_DISABLE);
        }
    }
}

fn current() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only fills `stack`.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    stack
}

fn set(ss_sp: *mut c_void, ss_size: usize, ss_flags: i32) {
    // SAFETY: a stack of ours is withdrawn before it is unmapped.
    unsafe { libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags, ss_size }, std::ptr::null_mut()) };
}

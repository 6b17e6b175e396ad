//! What the kernel lets a thread do. It keeps these for each thread, not for the process.

use nix::unistd::{getresgid, getresuid};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Credentials {
    users: Option<[u32; 3]>,
    groups: Option<[u32; 3]>,
    /// Effective, permitted and inheritable, in two halves.
    capabilities: Option<[[u32; 3]; 2]>,
    secure_bits: i32,
}

impl Credentials {
    /// The calling thread's. Signal-safe.
    pub fn own() -> Self {
        const VERSION_3: u32 = 0x2008_0522;
        let (mut header, mut sets) = ([VERSION_3, 0], [[0; 3]; 2]);
        // SAFETY: both arrays have the layout that this version of `capget` asks for, and the
        // second call is only a question.
        let (result, secure_bits) = unsafe {
            (
                libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()),
                libc::prctl(libc::PR_GET_SECUREBITS),
            )
        };
        Self {
            users: getresuid().ok().map(|it| [it.real, it.effective, it.saved].map(u32::from)),
            groups: getresgid().ok().map(|it| [it.real, it.effective, it.saved].map(u32::from)),
            capabilities: (result == 0).then_some(sets),
            secure_bits,
        }
    }

    /// The first 32 of them; all, if the kernel will not say.
    pub fn permitted_capabilities(&self) -> u32 {
        self.capabilities.map_or(u32::MAX, |sets| sets[0][1])
    }
}

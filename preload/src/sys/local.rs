//! What each thread knows of itself. Signal-safe, which with glibc Rust's own thread-locals are not.

use std::ffi::c_void;
use std::sync::atomic::{
    AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize,
};

use super::arch;

/// It starts as all zeros. Only its own thread uses it, but a signal handler may come at any time.
#[repr(C)]
pub struct Local {
    /// The registry's record of this thread, or null.
    pub thread: AtomicPtr<c_void>,
    pub is_ours: AtomicBool,
    /// Set by each call of our allocator.
    pub has_allocated: AtomicBool,
    pub postpones_cancellation: AtomicBool,
    /// Set by each tick, and by each handler of the host's.
    pub has_ticked: AtomicBool,
    pub has_handled: AtomicBool,
    pub mask: Mask,
    pub stacks: Stacks,
    pub faults: Faults,
    pub native: Native,
}

/// For the source of native allocations.
pub struct Native {
    /// The bytes that may be allocated before a call must be looked at.
    pub countdown: AtomicU64,
    /// The mean gap that it was drawn for, or 0.
    pub interval: AtomicU64,
    pub seed: AtomicU64,
    /// Whether it ends before the gap does.
    pub is_cut: AtomicBool,
    /// Whether another allocator is at work, which has been asked for these bytes itself.
    pub is_nested: AtomicBool,
    pub is_in_table: AtomicBool,
}

/// For `faults`.
pub struct Faults {
    pub are_caught: AtomicBool,
    /// How many more times that holds, before the kernel is asked.
    pub reuses: AtomicU8,
    /// During a sample, where a signal that someone has sent is to wait. Otherwise null.
    pub held: AtomicPtr<c_void>,
}

/// For `signal_mask`.
pub struct Mask {
    pub is_adopted: AtomicBool,
    pub block: AtomicU8,
    /// The child of `vfork`, which shares all this, that has been given the host's mask.
    pub revealed_in: AtomicU32,
}

/// For `alternate_stack`: the bottom of ours or 0, and the host's.
pub struct Stacks {
    pub ours: AtomicUsize,
    pub bottom: AtomicUsize,
    pub size: AtomicUsize,
    pub flags: AtomicI32,
    pub is_kept_aside: AtomicBool,
}

const _: () = assert!(size_of::<Local>() <= arch::THREAD_BLOCK_BYTES);

#[inline(always)]
pub fn with<T>(read: impl FnOnce(&Local) -> T) -> T {
    // SAFETY: the block is large enough, aligned, and lives as long as this thread.
    read(unsafe { &*arch::thread_block().cast() })
}

pub fn thread_id() -> u32 {
    nix::unistd::gettid().as_raw() as u32
}

/// Padded with zeros.
pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: a thread's name has at most that many bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

/// A key whose destructor runs as each thread that has set it ends.
pub fn new_key(destructor: unsafe extern "C" fn(*mut c_void)) -> Option<libc::pthread_key_t> {
    let mut key = 0;
    // SAFETY: the key outlives the call, and this library is never unloaded.
    (unsafe { libc::pthread_key_create(&mut key, Some(destructor)) } == 0).then_some(key)
}

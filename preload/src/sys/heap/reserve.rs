//! What happens when the kernel refuses us memory. Any context.
//!
//! Rust aborts when an allocation fails, so none may. Profiling stops, and the work in hand is
//! finished from a reserve. Work that needs more than that is never finished.

use std::alloc::Layout;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use crate::sys::errno::Errno;
use crate::sys::{arch, background, failure};

const BYTES: usize = 4 << 20;
/// The rest is for work that cannot be left: that on a host's own stack, which needs little.
const FOR_ANY_WORK: usize = 3 << 20;

/// It takes no memory until it is used, and no byte is used twice, so each block is zeroed.
static RESERVE: [AtomicU8; BYTES] = [const { AtomicU8::new(0) }; BYTES];
static USED: AtomicUsize = AtomicUsize::new(0);

pub fn holds(block: *mut u8) -> bool {
    RESERVE.as_ptr_range().contains(&block.cast_const().cast())
}

#[cold]
pub fn allocate(layout: Layout) -> *mut u8 {
    {
        let _errno = Errno::keep();
        failure::run_out_of_memory();
    }
    take(layout, FOR_ANY_WORK).unwrap_or_else(|| {
        if background::is_ours() {
            loop {
                std::thread::sleep(std::time::Duration::MAX);
            }
        }
        // SAFETY: profiling has stopped for good, so what the work has borrowed is not used again.
        unsafe { arch::abandon_call_on_stack() };
        take(layout, BYTES).unwrap_or(null_mut())
    })
}

fn take(layout: Layout, limit: usize) -> Option<*mut u8> {
    let room = layout.size() + layout.align();
    let claim = |used: usize| used.checked_add(room).filter(|&end| end <= limit);
    let start = USED.fetch_update(Relaxed, Relaxed, claim).ok()?;
    let start = RESERVE.as_ptr().cast::<u8>().cast_mut().wrapping_add(start);
    Some(start.wrapping_add(start.align_offset(layout.align())))
}

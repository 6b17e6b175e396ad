//! Lets the pipeline's thread walk a stack of the host's. Meanwhile, no VM of ours is freed and no
//! library is unloaded: the host waits for the end of that one walk.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::context::Walking;
use crate::sys::process;

static IS_VISITING: AtomicBool = AtomicBool::new(false);
static EXCLUSIONS: AtomicU32 = AtomicU32::new(0);

struct Visit;

impl Drop for Visit {
    fn drop(&mut self) {
        IS_VISITING.store(false, SeqCst);
    }
}

/// On the pipeline's thread. `walk` must read the host's memory through copies.
pub fn visit<T>(walk: impl FnOnce(Walking) -> T) -> Option<T> {
    IS_VISITING.store(true, SeqCst);
    let _visit = Visit;
    // SAFETY: no VM's record is freed during a visit, and this thread changes no notes.
    (EXCLUSIONS.load(SeqCst) == 0).then(|| walk(unsafe { Walking::assume() }))
}

pub fn exclude<T>(work: impl FnOnce() -> T) -> T {
    EXCLUSIONS.fetch_add(1, SeqCst);
    // In a child that no fork handler ran in, the visitor is gone.
    while IS_VISITING.load(SeqCst) && process::is_current() {
        crate::sys::guard::contain_always(|| std::thread::sleep(Duration::from_micros(10)));
    }
    let result = work();
    EXCLUSIONS.fetch_sub(1, SeqCst);
    result
}

/// For a forked child.
pub fn forget_visitor() {
    IS_VISITING.store(false, SeqCst);
}

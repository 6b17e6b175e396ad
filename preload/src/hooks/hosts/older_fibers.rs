//! Meets the fibers that Tarantool has made before we came, each at its next switch.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ljprof_core::labels::VALUE_BYTES;
use ljprof_core::luajit::Memory;

use crate::registry::threads::Thread;
use crate::sources::tasks::fibers;
use crate::sys::pages::OnePage;
use crate::sys::{arch, local};

pub static ARE_POSSIBLE: AtomicBool = AtomicBool::new(false);

/// No version keeps a fiber's name further in.
const FURTHEST: u64 = 2048;

#[inline(always)]
pub fn meet(thread: &Thread, from: u64, to: u64) {
    if ARE_POSSIBLE.load(Relaxed) && !fibers::is_known(thread, to) {
        let stack = arch::registers().sp;
        thread.run(|| introduce(thread, (from, stack), to));
    }
}

#[cold]
fn introduce(thread: &Thread, (from, stack): (u64, u64), to: u64) -> Option<()> {
    // The main thread's scheduler runs on the process's own stack, near which nothing is mapped.
    const NEAR: u64 = 64 << 20;
    // SAFETY: it only reads the process's auxiliary vector, which lies on that stack.
    let is_scheduling = stack.abs_diff(unsafe { libc::getauxval(libc::AT_RANDOM) }) < NEAR;
    if is_scheduling && local::thread_id() == std::process::id() {
        fibers::set_scheduler(thread, from);
    }
    let name = name_of(to, fibers::scheduler(thread)?);
    fibers::met(thread, to, name.as_deref().unwrap_or(b"[unknown]"));
    Some(())
}

/// It lies where the scheduler has its own. Some versions have a pointer to it just before.
fn name_of(fiber: u64, scheduler: u64) -> Option<Vec<u8>> {
    let memory = OnePage::default();
    let offset = (0..FURTHEST).find(|&at| memory.array(scheduler + at) == Some(*b"sched\0"))?;
    let pointer =
        (0..FURTHEST).step_by(8).find(|&at| memory.u64(scheduler + at) == Some(scheduler + offset));
    let start = pointer.map_or(Some(fiber + offset), |at| memory.u64(fiber + at))?;
    Some(
        (start..)
            .map_while(|at| memory.u8(at).filter(|&byte| byte != 0))
            .take(2 * VALUE_BYTES)
            .collect(),
    )
}

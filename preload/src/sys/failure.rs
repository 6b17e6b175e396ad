//! Stops profiling for good, and says why once. Any context.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{guard, log};

static IS_OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);
static IS_COPY: AtomicBool = AtomicBool::new(false);

/// The exit code of a copy of the process that has failed.
pub const COPY_FAILED: u8 = u8::MAX;

/// Replaces the default report of a panic, which takes locks and writes to whatever descriptor 2 is.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let (file, line) = panic.location().map(|at| (at.file(), at.line())).unwrap_or_default();
        give_up(format_args!("ljprof has a bug at {file}:{line}"));
    }));
}

pub fn give_up(reason: std::fmt::Arguments) {
    if guard::fail() {
        log::warn!("profiling has stopped: {reason}");
    }
}

/// For when the kernel refuses us memory. The host needs what is left more than we do.
pub fn run_out_of_memory() {
    if IS_COPY.load(SeqCst) {
        // SAFETY: it runs no handler of the host's.
        unsafe { libc::_exit(COPY_FAILED.into()) }
    }
    IS_OUT_OF_MEMORY.fetch_or(!guard::has_failed(), SeqCst);
    give_up(format_args!("the system has no more memory for ljprof"));
}

/// Whether that is why profiling has stopped. What has been recorded is then still sound.
pub fn is_out_of_memory() -> bool {
    IS_OUT_OF_MEMORY.load(SeqCst)
}

/// For a process in which nothing is lost by it.
pub fn give_up_quietly() {
    guard::fail();
}

/// For a copy of the process, which has no host to keep alive.
pub fn end_when_out_of_memory() {
    IS_COPY.store(true, SeqCst);
}

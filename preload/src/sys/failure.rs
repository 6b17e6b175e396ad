//! Stops profiling for good, and says why once. Any context.

use super::{guard, log};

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

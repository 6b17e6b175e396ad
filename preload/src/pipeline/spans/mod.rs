//! The spans that only the pipeline can tell: what a long run was spent on, the collector's long
//! steps, and the time that a thread is blocked.

mod blocked;
mod stalls;
mod steps;
mod visitor;

use std::sync::atomic::Ordering::SeqCst;

pub use self::blocked::Blocked;
pub use self::stalls::Stalls;
pub use self::steps::Steps;
pub use self::visitor::Visitor;
use super::recording::Recording;
use super::source::Timing;

pub fn serve(timing: &Timing, recordings: &[Recording]) {
    let starts = recordings.iter().filter(|it| it.terms().has_spans()).map(|it| it.output.started);
    timing.since.store(starts.min().unwrap_or(0), SeqCst);
    timing.has_waits.store(recordings.iter().any(|it| it.terms().options.waits), SeqCst);
}

//! Measures what a timer's interrupt takes from a thread, which no handler can see. In a virtual
//! machine it is most of a tick's cost.

use super::perf::{Fires, PerfTimer};
use crate::sys::{clock, local};

/// Short, since the measurement counts against the budget.
const GAP: u64 = 50_000;
const INTERRUPTS: usize = 5;

/// On a thread of ours, which takes none of the signals. It reads the clock without a break, so the
/// longest step within each gap is the interrupt. The median leaves out a preemption.
pub fn measure() -> Option<u64> {
    let _timer = PerfTimer::start(local::thread_id(), GAP, Fires::Repeatedly).ok()?;
    let mut last = clock::now();
    let mut steps = [(); INTERRUPTS].map(|()| {
        let (end, mut longest) = (last + GAP, 0);
        while last < end {
            let now = clock::now().max(last + 1);
            (longest, last) = (longest.max(now - last), now);
        }
        longest
    });
    steps.sort_unstable();
    Some(steps[INTERRUPTS / 2].min(GAP))
}

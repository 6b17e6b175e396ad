//! Decides how long the pipeline's thread sleeps. Each waking costs tens of microseconds with cold
//! caches, which beside a host that sleeps would be most of the process's CPU time.

use std::time::Duration;

use ljprof_core::budget;

use super::recording::{Counts, Recording};
use crate::sys::waker::Waker;
use crate::sys::{background, clock};

/// While the host works, the rings are read this often, or less so if that strains every budget.
const TICK: Duration = Duration::from_millis(100);
const THRIFTY_TICK: Duration = Duration::from_nanos(budget::LONGEST_LAG_NANOS);
/// While it sleeps, its next record wakes us. This is for a host whose work brings none, as when
/// SIGPROF does not reach it.
const LONGEST_DOZE: Duration = Duration::from_secs(2);
/// A host sleeps if it has used less than one part in so many of a CPU, for a tick or longer.
const SLEEPY: u64 = 200;

#[derive(Default)]
pub struct Rest {
    events: u64,
    /// The time, and the host's CPU time, at the first look since the last event.
    quiet_since: Option<(u64, u64)>,
}

impl Rest {
    /// While the host works, it returns within `patience`. Threads in a crowd expect every tick.
    pub fn take(
        &mut self,
        waker: &Waker,
        recordings: &[Recording],
        patience: Duration,
        is_crowded: bool,
        next_look: Option<Duration>,
    ) {
        let due = recordings.iter().filter_map(|it| it.output.next_duty()).min();
        let at_most = |longest| due.unwrap_or(longest).clamp(TICK, longest);
        let is_strained =
            |it: &Recording| it.output.governor.as_ref().is_some_and(|it| it.wants_fewer_looks());
        if recordings.is_empty() {
            self.quiet_since = None;
            waker.wait(None);
        } else if let Some(next_look) = next_look {
            waker.wait(Some(next_look.min(TICK).min(patience)));
        } else if self.host_sleeps(recordings) {
            waker.doze(at_most(LONGEST_DOZE));
        } else if !is_crowded && recordings.iter().all(is_strained) {
            waker.wait(Some(at_most(THRIFTY_TICK).min(patience)));
        } else {
            waker.wait(Some(TICK.min(patience)));
        }
    }

    fn host_sleeps(&mut self, recordings: &[Recording]) -> bool {
        let count = |Counts { samples, memory_events, .. }| samples + memory_events;
        let events = recordings.iter().map(|it| count(it.output.recorded)).sum();
        if std::mem::replace(&mut self.events, events) != events {
            self.quiet_since = None;
            return false;
        }
        let (now, used) =
            (clock::now(), clock::process_cpu().saturating_sub(background::cpu_used()));
        let (then, used_then) = *self.quiet_since.get_or_insert((now, used));
        if Duration::from_nanos(now - then) < TICK {
            return false;
        }
        self.quiet_since = Some((now, used));
        used.saturating_sub(used_then) * SLEEPY < now - then
    }
}

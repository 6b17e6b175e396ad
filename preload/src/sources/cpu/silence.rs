//! Notices a thread that uses CPU time and gets no tick, whatever the cause.

use crate::pipeline::Unsampled;
use crate::sys::clock;

/// With fewer periods than this, or less time, a silence may be chance.
const PERIODS: u64 = 8;
const LEAST_NANOS: u64 = 40_000_000;

/// It goes by the time in user space, since one long system call has only one tick.
pub struct Silence {
    thread: u32,
    name: [u8; 16],
    pub has_ticked: bool,
    /// That clock at the last look that found a tick, or that reported.
    since: u64,
    is_reported: bool,
}

impl Silence {
    /// `used` is the CPU time that the thread has used so far.
    pub fn new(thread: u32, name: [u8; 16], used: u64) -> Self {
        // The second clock is dear, and of no matter for a thread that has only just begun.
        let since = if used < LEAST_NANOS / PERIODS { 0 } else { user_time(thread) };
        Self { thread, name, has_ticked: false, since, is_reported: false }
    }

    /// For when the thread is next due a tick.
    pub fn restart(&mut self) {
        (self.since, self.has_ticked, self.is_reported) = (user_time(self.thread), false, false);
    }

    /// For a thread that ends having used `used`.
    pub fn last_look(&mut self, period: u64, used: u64) -> Option<Unsampled> {
        (used >= LEAST_NANOS).then(|| self.look(period))?
    }

    pub fn look(&mut self, period: u64) -> Option<Unsampled> {
        if self.has_ticked {
            self.restart();
            return None;
        }
        let nanos = user_time(self.thread).saturating_sub(self.since);
        let least = if self.is_reported { 1 } else { LEAST_NANOS.max(PERIODS * period) };
        if period == 0 || nanos < least {
            return None;
        }
        (self.since, self.is_reported) = (self.since + nanos, true);
        Some(Unsampled { thread: self.thread, name: self.name, nanos })
    }
}

fn user_time(thread: u32) -> u64 {
    clock::read(clock::user_time_of_thread(thread))
}

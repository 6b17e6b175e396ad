//! A thread's CPU clock, which most ticks need not read. Signal-safe.
//!
//! Reading it is a system call that also has the scheduler look at the thread's slice. On a shared
//! core the thread is then switched out sooner, which costs several times what the sample does.
//!
//! A perf event counts only while its thread runs. So if two of its ticks are one gap apart by the
//! wall clock, the thread has run all that time.

use ljprof_core::event::Timer;

/// After so many ticks in a row, what the estimates have added up is put right.
const MOST_ESTIMATES: u32 = 16;
/// A tick may be late by this part of the gap.
const LATENESS: u64 = 8;

#[derive(Default)]
pub struct ThreadClock {
    /// The two clocks at the last real reading.
    cpu: u64,
    wall: u64,
    last_perf_tick: u64,
    estimates_left: u32,
}

impl ThreadClock {
    /// The clock at a tick that came at `wall`. `gap` is the perf event's, and `read` asks the kernel.
    pub fn at_tick(
        &mut self,
        timer: Timer,
        wall: u64,
        gap: u64,
        read: impl FnOnce() -> u64,
    ) -> u64 {
        if timer == Timer::Perf {
            let since = wall - std::mem::replace(&mut self.last_perf_tick, wall).min(wall);
            if since.abs_diff(gap) <= gap / LATENESS && self.estimates_left > 0 {
                self.estimates_left -= 1;
                return self.cpu + wall.saturating_sub(self.wall);
            }
        }
        (self.cpu, self.wall, self.estimates_left) = (read(), wall, MOST_ESTIMATES);
        self.cpu
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_seldom_read_and_never_counts_a_wait() {
        const GAP: u64 = 1_000_000;
        let (mut clock, mut random) = (ThreadClock::default(), fastrand::Rng::with_seed(1));
        let (mut cpu, mut wall, mut readings) = (0, GAP, 0);
        for _ in 0..10_000 {
            let run = GAP + random.u64(..GAP / 20);
            let wait = if random.u32(..50) == 0 { random.u64(GAP / 4..9 * GAP) } else { 0 };
            (cpu, wall) = (cpu + run, wall + run + wait);
            let read = || {
                readings += 1;
                cpu
            };
            assert_eq!(clock.at_tick(Timer::Perf, wall, GAP, read), cpu);
        }
        assert!((500..1000).contains(&readings), "{readings}");
        assert_eq!(clock.at_tick(Timer::Posix, wall + GAP, GAP, || 7), 7);
    }
}

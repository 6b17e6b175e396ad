//! Decides how much CPU time each tick stands for. Signal-safe.
//!
//! The perf timer keeps any rate, but is blind while the thread is in the kernel. The POSIX timer
//! sees the kernel too, but fires only on the kernel's tick. With both, the first pays for one
//! period at a time, and the second for the time that the first has missed.

use ljprof_core::event::Timer;

/// Missed time that no system call has claimed by then went to page faults and the like.
const UNCLAIMED_NANOS: u64 = 8_000_000;
/// After a sample, the thread runs at least this many times as long as the sample took, however
/// deep its stack and however high the rate.
const REST: u64 = 4;
/// A sample that seems to have taken longer may have been preempted.
const LONGEST_SAMPLE_NANOS: u64 = 2_000_000;

#[derive(Clone, Copy)]
pub struct Tick {
    pub timer: Timer,
    pub ends_system_call: bool,
    /// The thread's CPU clock.
    pub cpu: u64,
}

pub struct Pace {
    /// How far samples have accounted for the thread's CPU clock. A first tick stands for a whole
    /// period, which may begin before the thread does.
    paid_until: i64,
    last_sample: u64,
    rest: u64,
    /// What the last sample left unpaid.
    unpaid: u64,
}

impl Pace {
    pub fn new(paid_until: i64) -> Self {
        Self { paid_until, last_sample: 0, rest: 0, unpaid: 0 }
    }

    /// `None` if the tick is to be passed over. `paired_period` is the perf timer's, if both run.
    pub fn weigh(&mut self, tick: Tick, paired_period: Option<u64>) -> Option<u64> {
        if tick.cpu < self.last_sample + self.rest {
            return None;
        }
        let owed = u64::try_from(tick.cpu as i64 - self.paid_until).ok()?;
        let nanos = match (paired_period, tick.timer) {
            (None, _) => owed,
            (Some(period), Timer::Perf) => owed.min(period + self.rest),
            // The next perf tick will pay for the time since the last.
            (Some(period), Timer::Posix)
                if tick.ends_system_call || owed > period + UNCLAIMED_NANOS =>
            {
                owed.checked_sub(period / 2).filter(|&missed| missed > 0)?
            }
            _ => return None,
        };
        self.paid_until += nanos as i64;
        self.last_sample = tick.cpu;
        self.unpaid = if tick.timer == Timer::Perf { owed - nanos } else { 0 };
        Some(nanos)
    }

    /// The time that ticks have missed, which is not that since the last if the next is not due.
    pub fn arrears(&self, cpu: u64, period: u64) -> u64 {
        let overdue = cpu as i64 - self.paid_until - period as i64;
        self.unpaid.max(overdue.max(0) as u64)
    }

    /// `nanos` have passed in the last sample. `cpu` reads the thread's clock, which is dear.
    pub fn spent(&mut self, nanos: u64, cpu: impl FnOnce() -> u64) {
        let is_doubtful = nanos > LONGEST_SAMPLE_NANOS;
        self.rest = REST
            * if is_doubtful { nanos.min(cpu().saturating_sub(self.last_sample)) } else { nanos };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn the_host_gets_its_turn_after_the_slowest_sample() {
        let tick = |cpu| Tick { timer: Timer::Posix, ends_system_call: false, cpu };
        let (mut slow, mut preempted) = (Pace::new(0), Pace::new(0));
        for (pace, used) in [(&mut slow, 30 * MS), (&mut preempted, MS)] {
            pace.weigh(tick(MS), None).unwrap();
            pace.spent(30 * MS, || MS + used);
        }
        assert_eq!(slow.weigh(tick(100 * MS), None), None);
        assert_eq!(slow.weigh(tick(121 * MS), None), Some(120 * MS));
        assert_eq!(preempted.weigh(tick(5 * MS), None), Some(4 * MS));
    }

    #[test]
    fn time_in_the_kernel_goes_to_system_calls() {
        let mut pace = Pace::new(0);
        let mut random = fastrand::Rng::with_seed(1);
        let (mut user, mut kernel) = (0, 0);
        for cpu in (1..40_000).map(|ms| ms * MS) {
            if random.f64() >= 0.3 {
                user += pace
                    .weigh(Tick { timer: Timer::Perf, ends_system_call: false, cpu }, Some(MS))
                    .unwrap();
            }
            if cpu % (4 * MS) == 0 {
                let ends_system_call = random.f64() < 0.3;
                let nanos = pace.weigh(
                    Tick { timer: Timer::Posix, ends_system_call, cpu: cpu + MS / 2 },
                    Some(MS),
                );
                *(if ends_system_call { &mut kernel } else { &mut user }) += nanos.unwrap_or(0);
            }
        }
        let share = kernel as f64 / (user + kernel) as f64;
        assert!((0.24..0.32).contains(&share), "{share}");
        assert!((user + kernel).abs_diff(40_000 * MS) < 20 * MS);
    }
}

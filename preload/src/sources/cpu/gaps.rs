//! Draws the CPU time between ticks, so that no loop of the host's can keep in step with them.
//! Signal-safe.
//!
//! A new gap takes a new perf event, so each holds for a run of ticks. Runs come in pairs, one as
//! much above the period as the other is below, which keeps the rate.

const FIRST_RUN: u32 = 8;
const LONGEST_RUN: u32 = 128;

pub struct Gaps {
    pub random: fastrand::Rng,
    pub gap: u64,
    period: u64,
    run: u32,
    left: u32,
    is_second_of_pair: bool,
}

impl Gaps {
    pub fn new(period: u64, seed: u64) -> Self {
        let (random, run) = (fastrand::Rng::with_seed(seed), FIRST_RUN);
        let mut gaps = Self { random, gap: 0, period, run, left: run, is_second_of_pair: false };
        gaps.draw();
        gaps
    }

    /// Counts a tick, and says whether the gap has changed.
    pub fn count(&mut self) -> bool {
        self.left -= 1;
        if self.left > 0 {
            return false;
        }
        self.is_second_of_pair ^= true;
        if self.is_second_of_pair {
            self.gap = 2 * self.period - self.gap;
        } else {
            self.run = LONGEST_RUN.min(2 * self.run);
            self.draw();
        }
        self.left = self.run;
        true
    }

    fn draw(&mut self) {
        // A fifth of the period, say, would visit only five points of a loop in step with it.
        let offset = self.random.u64(self.period / 25..=self.period / 9);
        self.gap = if self.random.bool() { self.period + offset } else { self.period - offset };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_keep_the_rate_and_fall_all_over_a_loop_of_the_same_period() {
        const PERIOD: u64 = 1_000_000;
        for seed in 0..50 {
            let (mut gaps, mut now, mut quarters) = (Gaps::new(PERIOD, seed), 0, [0_u32; 4]);
            for _ in 0..2000 {
                now += gaps.gap;
                quarters[(now % PERIOD * 4 / PERIOD) as usize] += 1;
                gaps.count();
            }
            assert!(now.abs_diff(2000 * PERIOD) < 30 * PERIOD, "seed {seed}: {now}");
            assert!(quarters.iter().all(|ticks| ticks.abs_diff(500) < 60), "{seed}: {quarters:?}");
        }
    }
}

//! How much a figure changed between two runs, and how surely.

use std::ops::AddAssign;

use ljprof_core::analysis::Estimate;

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub estimate: Estimate,
    /// The variance of those of its samples that are also in the yardstick.
    pub shared_variance: f64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.estimate += other.estimate;
        self.shared_variance += other.shared_variance;
    }
}

/// Before, and after.
#[derive(Clone, Copy, Default)]
pub struct Amounts(pub [Amount; 2]);

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(amount, other)| *amount += other);
    }
}

/// How two runs are made comparable.
pub struct Scale {
    /// What each run has of something that goes with its traffic. Neither is zero.
    pub yardsticks: [Estimate; 2],
    /// What one more sample would have added in each run; 0 when its figures are exact.
    pub grains: [f64; 2],
}

#[derive(Clone, Copy)]
pub struct Change {
    /// Already scaled.
    pub before: f64,
    pub after: f64,
    /// Half the width of the 95% confidence interval of the growth.
    pub margin: f64,
}

impl Scale {
    /// What the figures of the run before are multiplied by.
    pub fn factor(&self) -> f64 {
        self.yardsticks[1].value / self.yardsticks[0].value
    }

    pub fn change(&self, Amounts(amounts): Amounts) -> Change {
        let factors = [self.factor(), 1.0];
        let [before, after] = [0, 1].map(|run| amounts[run].estimate.value * factors[run]);
        let part_of_yardstick = (before + after) / 2.0 / self.yardsticks[1].value;
        let variance = |run: usize| {
            let Amount { estimate: Estimate { value, variance }, shared_variance } = amounts[run];
            // Few samples, or none, understate their own error. So it is taken at the larger figure.
            let grain = self.grains[run].max(if value > 0.0 { variance / value } else { 0.0 });
            let at_larger = variance + grain * (before.max(after) / factors[run] - value);
            // The delta method, for a yardstick that is itself an estimate.
            let of_yardstick = part_of_yardstick
                * (part_of_yardstick * self.yardsticks[run].variance - 2.0 * shared_variance);
            (at_larger + of_yardstick).max(0.0) * factors[run].powi(2)
        };
        let growth = Estimate { value: after - before, variance: variance(0) + variance(1) };
        Change { before, after, margin: growth.margin() }
    }
}

impl Change {
    /// Less than half a unit is the arithmetic's own doing.
    pub fn growth(self) -> f64 {
        Some(self.after - self.before).filter(|growth| growth.abs() >= 0.5).unwrap_or(0.0)
    }

    /// Whether it is beyond sampling error.
    pub fn is_significant(self) -> bool {
        self.growth().abs() > self.margin
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXACT: Estimate = Estimate { value: 1.0, variance: 0.0 };

    fn samples(count: f64) -> Estimate {
        Estimate { value: count, variance: count }
    }

    fn unshared(estimates: [Estimate; 2]) -> Amounts {
        Amounts(estimates.map(|estimate| Amount { estimate, shared_variance: 0.0 }))
    }

    #[test]
    fn a_few_samples_prove_nothing() {
        let scale = Scale { yardsticks: [EXACT; 2], grains: [1.0; 2] };
        let is_significant =
            |counts: [f64; 2]| scale.change(unshared(counts.map(samples))).is_significant();
        assert!(!is_significant([0.0, 7.0]) && is_significant([0.0, 8.0]));
        assert!(!is_significant([1000.0, 1090.0]) && is_significant([1000.0, 1100.0]));
    }

    #[test]
    fn what_a_coarse_run_missed_is_not_new() {
        let scale = Scale { yardsticks: [EXACT; 2], grains: [1e6, 0.0] };
        let exact = |value| unshared([Estimate::default(), Estimate { value, variance: 0.0 }]);
        assert!(!scale.change(exact(1e6)).is_significant());
        assert!(scale.change(exact(1e7)).is_significant());
    }

    /// Two runs of one program, the second with thrice the traffic.
    #[test]
    fn false_alarms_are_as_rare_as_stated() {
        let mut seed = 1u64;
        let mut poisson = |mean: usize| {
            let mut is_hit = || {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                seed >> 59 == 0
            };
            samples((0..mean * 32).filter(|_| is_hit()).count() as f64)
        };
        for is_in_yardstick in [false, true] {
            let is_alarm = |_: &u32| {
                let (function, other) = ([poisson(100), poisson(300)], [poisson(60), poisson(180)]);
                let (mut amounts, mut yardsticks) = (unshared(function), other);
                for run in (0..2).filter(|_| is_in_yardstick) {
                    amounts.0[run].shared_variance = function[run].variance;
                    yardsticks[run] += function[run];
                }
                Scale { yardsticks, grains: [1.0; 2] }.change(amounts).is_significant()
            };
            let alarms = (0..400).filter(is_alarm).count();
            assert!((4..=30).contains(&alarms), "{alarms} of 400");
        }
    }
}

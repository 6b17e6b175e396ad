//! Chooses the spans whose stacks are walked. Each length has a share of its own, so that a flood
//! of short waits hides no long one, and a rare length is recorded every time.

use crate::sys::clock::SECOND;

/// A second, of those whose lengths lie between two powers of two. Long ones add up to more.
const SHORT_SHARE: u32 = 32;
const LONG_SHARE: u32 = 512;
const LONG_NANOS: u64 = 1 << 20;

pub struct Chooser {
    /// How many each length has had in this second, and in the one before.
    counts: [[u32; 2]; u64::BITS as usize],
    second_began: u64,
    random: fastrand::Rng,
}

impl Chooser {
    pub fn new(seed: u64) -> Self {
        Self { counts: [[0; 2]; _], second_began: 0, random: fastrand::Rng::with_seed(seed) }
    }

    /// How many spans this one is to stand for, if it is chosen.
    #[inline]
    pub fn weigh(&mut self, nanos: u64, now: u64) -> Option<u32> {
        let age = now.saturating_sub(self.second_began);
        if age >= SECOND {
            self.counts =
                self.counts.map(|[count, _]| [0, if age < 2 * SECOND { count } else { 0 }]);
            self.second_began = now;
        }
        let [count, before] = &mut self.counts[(nanos | 1).ilog2() as usize];
        *count = count.saturating_add(1);
        let seen = (*count).max(*before);
        let weight = 1 + if nanos < LONG_NANOS { seen / SHORT_SHARE } else { seen / LONG_SHARE };
        (weight == 1 || self.random.u32(..weight) == 0).then_some(weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_thinned_without_bias_and_hides_no_long_wait() {
        let mut chooser = Chooser::new(1);
        let (mut walks, mut estimate) = (0, 0);
        for index in 0..1_000_000 {
            let now = SECOND + index * 20_000;
            if let Some(weight) = chooser.weigh(3_000_000, now) {
                (walks, estimate) = (walks + 1, estimate + weight);
            }
            if index % 1000 == 0 {
                assert_eq!(chooser.weigh(150_000_000, now), Some(1));
            }
        }
        assert!(walks < 25 * LONG_SHARE, "{walks}");
        assert!(estimate.abs_diff(1_000_000) < 30_000, "{estimate}");
    }
}

//! Chooses the spans whose stacks are walked. Each length has a share of its own, so that a flood
//! of short waits hides no long one, and a rare length is recorded every time.

use crate::sys::clock::SECOND;

/// A second, of those whose lengths lie between two powers of two. Long ones add up to more.
const SHORT_SHARE: u32 = 32;
const LONG_SHARE: u32 = 128;
const LONG_NANOS: u64 = 1 << 20;
/// Up to so many long ones a second are all chosen.
const FEW: u32 = 512;

#[derive(Clone, Copy, Default)]
struct Length {
    /// How many it has had in this second, and in the one before.
    count: u32,
    before: u32,
    /// One is chosen from each run of `weight`, which keeps sums closer than choosing each alone.
    weight: u32,
    left: u32,
    chosen: u32,
}

pub struct Chooser {
    lengths: [Length; u64::BITS as usize],
    second_began: u64,
    random: fastrand::Rng,
}

impl Chooser {
    pub fn new(seed: u64) -> Self {
        Self {
            lengths: [Length::default(); _],
            second_began: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// How many spans this one is to stand for, if it is chosen.
    #[inline]
    pub fn weigh(&mut self, nanos: u64, now: u64) -> Option<u32> {
        let age = now.saturating_sub(self.second_began);
        if age >= SECOND {
            let before = |it: Length| if age < 2 * SECOND { it.count } else { 0 };
            self.lengths =
                self.lengths.map(|it| Length { before: before(it), ..Length::default() });
            self.second_began = now;
        }
        let length = &mut self.lengths[(nanos | 1).ilog2() as usize];
        length.count = length.count.saturating_add(1);
        if length.left == 0 {
            length.weight = match length.count.max(length.before) {
                seen if nanos < LONG_NANOS => 1 + seen / SHORT_SHARE,
                ..FEW => 1,
                seen => seen / LONG_SHARE,
            };
            (length.left, length.chosen) = (length.weight, self.random.u32(..length.weight));
        }
        length.left -= 1;
        (length.left == length.chosen).then_some(length.weight)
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
        assert!(walks < FEW + 25 * LONG_SHARE, "{walks}");
        assert!(estimate.abs_diff(1_000_000) < 5_000, "{estimate}");
    }
}

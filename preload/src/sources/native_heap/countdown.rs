//! Chooses a thread's allocations by their bytes.
//!
//! Gaps are exponential, and so have no memory. That makes it harmless for an allocator's own calls
//! of another to use up the countdown, as long as those are never recorded.

use std::sync::atomic::Ordering::Relaxed;

use crate::sys::clock;
use crate::sys::local::{self, Native};

/// A thread hears of a new interval within so many bytes.
const LONGEST: u64 = 256 << 10;

/// Counts an allocation, unless that would end the countdown.
#[inline(always)]
pub fn lets_pass(size: u64) -> bool {
    local::with(|local| {
        let left = local.native.countdown.load(Relaxed);
        if size < left {
            local.native.countdown.store(left - size, Relaxed);
        }
        size < left
    })
}

/// Counts one that `lets_pass` has not, and gives the interval at which it is chosen, if it is.
/// `wanted` is 0 for none, and 1 for every allocation.
pub fn choose(size: u64, wanted: u64) -> Option<u64> {
    local::with(|local| {
        let own = &local.native;
        let (left, drawn) = (own.countdown.load(Relaxed), own.interval.load(Relaxed));
        own.interval.store(wanted, Relaxed);
        let chosen = if wanted == 0 {
            None
        } else if drawn != 0 && !own.is_cut.load(Relaxed) {
            Some(drawn)
        } else {
            let undecided = if drawn == wanted { size.saturating_sub(left) } else { size };
            if let Some(rest) = gap(own, wanted).checked_sub(undecided).filter(|&rest| rest > 0) {
                start(own, rest);
                return None;
            }
            Some(wanted)
        };
        start(own, gap(own, wanted));
        chosen
    })
}

fn start(own: &Native, gap: u64) {
    own.countdown.store(gap.min(LONGEST), Relaxed);
    own.is_cut.store(gap > LONGEST, Relaxed);
}

fn gap(own: &Native, mean: u64) -> u64 {
    match mean {
        // With none wanted, a recording is about to begin or has just ended. The next must miss nothing.
        0 | 1 => 0,
        _ => {
            let first_seed = || clock::now() ^ (std::ptr::from_ref(own) as u64).rotate_left(20);
            let seed =
                Some(own.seed.load(Relaxed)).filter(|&seed| seed != 0).unwrap_or_else(first_seed);
            let mut random = fastrand::Rng::with_seed(seed);
            let gap = -libm::log(1.0 - random.f64()) * mean as f64;
            own.seed.store(random.get_seed(), Relaxed);
            (gap.ceil() as u64).max(1)
        }
    }
}

#[cfg(test)]
mod tests {
    use ljprof_core::event::Interval;

    use super::*;

    #[test]
    fn a_call_just_before_a_recording_hides_none_of_its_blocks() {
        assert!(!lets_pass(8) && choose(8, 0).is_none());
        assert!(!lets_pass(8) && choose(8, 1) == Some(1));
    }

    #[test]
    fn each_block_has_the_chance_of_its_size_whatever_lies_between() {
        const ROUNDS: f64 = 100_000.0;
        local::with(|local| local.native.seed.store(7, Relaxed));
        for mean in [4096, 1 << 20] {
            let sizes = [mean / 50, mean * 2, mean / 3];
            let mut counts = [0.0; 3];
            for _ in 0..ROUNDS as u32 {
                for (size, count) in sizes.into_iter().zip(&mut counts) {
                    *count += f64::from(!lets_pass(size) && choose(size, mean).is_some());
                }
            }
            for (size, count) in sizes.into_iter().zip(counts) {
                let expected = ROUNDS * Interval::Mean(mean).chance(size);
                assert!(
                    (count - expected).abs() < 4.0 * expected.sqrt(),
                    "{size} at {mean}: {count}"
                );
            }
        }
    }
}

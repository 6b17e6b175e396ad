//! How much work a VM's samples may put into aligning traces.
//!
//! The work is counted, and not timed: a thread that is preempted has not used any.

/// It earns a nanosecond of work in so many.
const SHARE: u64 = 50;
/// The most that can be saved up.
const SAVINGS_NANOS: u64 = 100_000_000;

#[derive(Debug, Default)]
pub struct Budget {
    /// When all the work so far will have been earned.
    paid_at: u64,
}

impl Budget {
    pub fn has_room(&self, now: u64) -> bool {
        self.paid_at < now + SAVINGS_NANOS * SHARE
    }

    /// The debt is bounded, so that lines are back within half a second of the last new trace.
    pub fn spend(&mut self, now: u64, nanos: u64) {
        let most = now + (SAVINGS_NANOS + SAVINGS_NANOS / 10) * SHARE;
        self.paid_at = most.min(self.paid_at.max(now) + nanos * SHARE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_its_savings_and_then_its_share() {
        const MILLI: u64 = 1_000_000;
        let (mut budget, mut spent) = (Budget::default(), 0);
        for now in (0..10_000).map(|millis| millis * MILLI) {
            while budget.has_room(now) {
                budget.spend(now, MILLI);
                spent += 1;
            }
        }
        assert_eq!(spent, 100 + 200);
    }
}

//! Tells retained memory that keeps growing from memory that has levelled off.
//!
//! Time is counted in the VM's work, not in seconds: a leak in a server that has gone idle has
//! not stopped. docs/leaks.md states the rules.

use std::ops::AddAssign;

use super::Estimate;

/// A stack remembers one high for each of this many steps, however long the recording.
const MOST_STEPS: u64 = 32;
/// Less growth than this share of a stack's whole gain, or of its turnover, is a level's ripple.
const LEAST_SHARE: f64 = 0.1;

/// How far a VM has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub allocated: f64,
    pub collections: f64,
}

#[derive(Clone, Copy, Default)]
struct High {
    at: Moment,
    retained: Estimate,
    survivors: Estimate,
}

/// The highs that one stack's retained bytes have set in one VM.
#[derive(Default)]
pub struct History {
    highs: Vec<High>,
    /// When it began its first rise.
    first: Option<Moment>,
    longest_pause: Moment,
    inherited: f64,
    /// All that has ever become retained.
    survivors: Estimate,
}

impl History {
    pub fn inherit(retained: Estimate) -> Self {
        let highs = (retained.value > 0.0).then(|| High { retained, ..High::default() });
        Self { highs: highs.into_iter().collect(), inherited: retained.value, ..Self::default() }
    }

    /// `survivors` have joined `retained`. They were allocated from `began` until `at`.
    pub fn note(&mut self, retained: Estimate, survivors: Estimate, began: f64, at: Moment) {
        self.survivors += survivors;
        let last = self.highs.last();
        if retained.value <= last.map_or(0.0, |last| last.retained.value) {
            return;
        }
        self.first.get_or_insert(Moment { allocated: began, ..at });
        if let Some(last) = last {
            let pause = &mut self.longest_pause;
            pause.allocated = pause.allocated.max(began - last.at.allocated);
            pause.collections = pause.collections.max(at.collections - last.at.collections);
        }
        self.highs.push(High { at, retained, survivors: self.survivors });
        let step = step(at);
        self.highs.dedup_by(|later, earlier| {
            let number = |high: &High| (high.at.allocated / step).ceil();
            let is_same_step = number(later) == number(earlier);
            if is_same_step {
                *earlier = *later;
            }
            is_same_step
        });
    }

    /// `None` if it never retained anything.
    pub fn growth(&self, retained: Estimate, end: Moment) -> Option<Growth> {
        let last = self.highs.last()?.at;
        let half = (end.allocated / 2.0 / step(end)).round() * step(end);
        let early = self.highs.iter().rfind(|high| high.at.allocated <= half);
        let early = early.copied().unwrap_or_default();
        let mut joined = self.survivors;
        joined -= early.survivors;
        // Blocks that were there at both times add no error to the difference.
        let left = (joined.variance - (retained.variance - early.retained.variance)).max(0.0);
        let variance = (joined.variance + left).min(retained.variance + early.retained.variance);
        let pace = |clock: fn(Moment) -> f64| Pace {
            age: clock(end) - clock(self.first.unwrap_or(end)),
            quiet: clock(end) - clock(last),
            longest_pause: clock(self.longest_pause),
        };
        Some(Growth {
            bytes: Estimate { value: retained.value - early.retained.value, variance },
            gained: retained.value - self.inherited,
            turnover: joined.value.min(retained.value),
            by_allocation: pace(|moment| moment.allocated),
            by_collection: pace(|moment| moment.collections),
        })
    }
}

/// In bytes allocated. It only ever doubles, so each later step ends where an earlier one did.
fn step(now: Moment) -> f64 {
    (now.allocated as u64).div_ceil(MOST_STEPS).next_power_of_two() as f64
}

/// When a stack set its highs, by one clock.
#[derive(Clone, Copy, Debug)]
struct Pace {
    /// Since the first, and since the last.
    age: f64,
    quiet: f64,
    longest_pause: f64,
}

impl Pace {
    fn has_stalled(self, least_pause: f64) -> bool {
        self.quiet > 2.0 * self.longest_pause.max(least_pause) && self.quiet > self.age / 4.0
    }
}

impl AddAssign for Pace {
    fn add_assign(&mut self, other: Self) {
        self.age = self.age.max(other.age);
        self.quiet = self.quiet.min(other.quiet);
        self.longest_pause = self.longest_pause.max(other.longest_pause);
    }
}

/// How the retained bytes of some stacks have moved. Sums are judged as a whole, since a leak
/// can be spread over many stacks with a sample or two each.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// What is retained at the end, less the most that was in the first half. Can be negative.
    pub bytes: Estimate,
    gained: f64,
    turnover: f64,
    by_allocation: Pace,
    by_collection: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trend {
    Growing,
    /// It rose at only one collection, or by less than the sampling error.
    Unclear,
    Level,
}

impl Growth {
    pub fn trend(&self) -> Trend {
        let Self { bytes, gained, turnover, by_allocation, by_collection } = *self;
        if bytes.value <= LEAST_SHARE * gained.max(turnover)
            || by_allocation.has_stalled(0.0) && by_collection.quiet > 0.0
            || by_collection.has_stalled(1.0)
        {
            Trend::Level
        } else if by_collection.age <= by_collection.quiet || bytes.value <= bytes.margin() {
            Trend::Unclear
        } else {
            Trend::Growing
        }
    }
}

impl AddAssign for Growth {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.gained += other.gained;
        self.turnover += other.turnover;
        self.by_allocation += other.by_allocation;
        self.by_collection += other.by_collection;
    }
}

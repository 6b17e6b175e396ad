//! Tells retained memory that keeps growing from memory that has levelled off.
//!
//! Time is counted in the VM's work, not in seconds: a leak in a server that has gone idle has
//! not stopped. docs/leaks.md states the rules.

use std::ops::AddAssign;

use super::Estimate;

/// How many of its highs a stack remembers, however long the recording.
const MOST_HIGHS: usize = 16;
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
    first: Moment,
    longest_pause: Moment,
    inherited: f64,
    /// All that has ever become retained.
    survivors: Estimate,
}

impl History {
    pub fn inherit(retained: Estimate) -> Self {
        let mut history = Self { inherited: retained.value, ..Self::default() };
        history.note(retained, Estimate::default(), 0.0, Moment::default());
        history
    }

    /// `survivors` have joined `retained`. They were allocated from `began` until `at`.
    pub fn note(&mut self, retained: Estimate, survivors: Estimate, began: f64, at: Moment) {
        self.survivors += survivors;
        match self.highs.last() {
            last if retained.value <= last.map_or(0.0, |last| last.retained.value) => return,
            None => self.first = Moment { allocated: began, ..at },
            Some(last) => {
                let pause = &mut self.longest_pause;
                pause.allocated = pause.allocated.max(began - last.at.allocated);
                pause.collections = pause.collections.max(at.collections - last.at.collections);
            }
        }
        if self.highs.len() == MOST_HIGHS {
            let stood = |i: usize| self.highs[i + 1].at.allocated - self.highs[i].at.allocated;
            let briefest = (1..MOST_HIGHS - 1).min_by(|&a, &b| stood(a).total_cmp(&stood(b)));
            self.highs.remove(briefest.unwrap_or(1));
        }
        self.highs.push(High { at, retained, survivors: self.survivors });
    }

    /// `None` if it never retained anything.
    pub fn growth(&self, retained: Estimate, end: Moment) -> Option<Growth> {
        let last = self.highs.last()?.at;
        let early = self.highs.iter().rfind(|high| high.at.allocated <= end.allocated / 2.0);
        let early = early.copied().unwrap_or_default();
        let mut joined = self.survivors;
        joined -= early.survivors;
        // Blocks that were there at both times add no error to the difference.
        let left = (joined.variance - (retained.variance - early.retained.variance)).max(0.0);
        let variance = (joined.variance + left).min(retained.variance + early.retained.variance);
        let pace = |clock: fn(Moment) -> f64| Pace {
            age: clock(end) - clock(self.first),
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
            || by_allocation.has_stalled(0.0)
            || by_collection.has_stalled(1.0)
        {
            Trend::Level
        } else if by_collection.age == by_collection.quiet || bytes.value <= bytes.margin() {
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

//! The rates that a budget has allowed, and what sampling has cost.

use super::Blocks;
use crate::budget::{Budget, Cost, Rates};
use crate::event::{Interval, Meta};

/// The values that something has had, each with a weight.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub least: u64,
    pub most: u64,
    sum: f64,
    weight: f64,
}

impl Spread {
    fn of(value: u64, weight: f64) -> Self {
        Self { least: value, most: value, sum: value as f64 * weight, weight }
    }

    fn merge(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).reduce(|one, other| Self {
            least: one.least.min(other.least),
            most: one.most.max(other.most),
            sum: one.sum + other.sum,
            weight: one.weight + other.weight,
        })
    }

    pub fn mean(self) -> u64 {
        let mean = if self.weight > 0.0 { (self.sum / self.weight).round() as u64 } else { 0 };
        mean.clamp(self.least, self.most)
    }
}

/// Of whole files, whatever is selected in them.
#[derive(Clone, Copy, Debug)]
pub struct Spending {
    /// The smallest, if the files differ.
    pub budget: Budget,
    pub cost: Cost,
    /// Nanoseconds between samples, weighted by CPU time. Their mean, like that of the intervals,
    /// is the fixed setting that would have given the same error.
    periods: Option<Spread>,
    /// Bytes between samples, weighted by the bytes that were recorded.
    pub intervals: Option<Spread>,
    /// The period in force.
    period: Option<u64>,
}

impl Spending {
    pub(super) fn new(budget: Budget) -> Self {
        Self { budget, cost: Cost::default(), periods: None, intervals: None, period: None }
    }

    pub(super) fn note(&mut self, meta: &Meta, rates: Rates, cost: Cost) {
        self.cost = self.cost.plus(cost);
        let next = meta.cpu_hz.map(|_| inverse(rates.cpu_hz.into()));
        let past = std::mem::replace(&mut self.period, next);
        let past = past.map(|period| Spread::of(period, cost.process_nanos as f64));
        let next = next.map(|period| Spread::of(period, 0.0));
        self.periods = Spread::merge(self.periods, Spread::merge(past, next));
        self.note_bytes(meta, rates.doublings, 0.0);
    }

    pub(super) fn note_block(&mut self, meta: &Meta, size: u64, doublings: u8) {
        let interval = meta.memory.unwrap_or(Interval::All).doubled(doublings);
        self.note_bytes(meta, doublings, Blocks::of(size, interval).bytes.value);
    }

    fn note_bytes(&mut self, meta: &Meta, doublings: u8, bytes: f64) {
        let spread = meta.memory.map(|it| Spread::of(it.doubled(doublings).bytes(), bytes));
        self.intervals = Spread::merge(self.intervals, spread);
    }

    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            budget: self.budget.min(other.budget),
            cost: self.cost.plus(other.cost),
            periods: Spread::merge(self.periods, other.periods),
            intervals: Spread::merge(self.intervals, other.intervals),
            period: None,
        }
    }

    /// The lowest rate, that of the mean period, and the highest.
    pub fn cpu_hz(&self) -> Option<[u32; 3]> {
        self.periods.map(|it| [it.most, it.mean(), it.least].map(|period| inverse(period) as u32))
    }

    pub fn mean_interval(&self) -> Option<Interval> {
        self.intervals.map(Spread::mean).filter(|&bytes| bytes > 0).map(Interval::Mean)
    }
}

/// From a rate to its period in nanoseconds, or back.
fn inverse(value: u64) -> u64 {
    (1e9 / value.max(1) as f64).round() as u64
}

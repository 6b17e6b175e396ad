//! What is measured, and how surely.

use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut, SubAssign};

use crate::event::{Interval, Meta};
use crate::latency::{LOOK_NANOS, Wait, WaitKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Cpu,
    AllocBytes,
    AllocCount,
    LiveBytes,
    LiveCount,
    PeakBytes,
    RetainedBytes,
    Wait,
    /// CPU time and waits together.
    Wall,
    HeldBytes,
    HeldCount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Microseconds,
    Bytes,
    Blocks,
}

impl Metric {
    pub const ALL: [Self; 11] = [
        Self::Cpu,
        Self::AllocBytes,
        Self::AllocCount,
        Self::LiveBytes,
        Self::LiveCount,
        Self::PeakBytes,
        Self::RetainedBytes,
        Self::Wait,
        Self::Wall,
        Self::HeldBytes,
        Self::HeldCount,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::AllocBytes => "alloc-bytes",
            Self::AllocCount => "alloc-count",
            Self::LiveBytes => "live-bytes",
            Self::LiveCount => "live-count",
            Self::PeakBytes => "peak-bytes",
            Self::RetainedBytes => "retained-bytes",
            Self::Wait => "wait",
            Self::Wall => "wall",
            Self::HeldBytes => "held-bytes",
            Self::HeldCount => "held-count",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Cpu | Self::Wait | Self::Wall => Unit::Microseconds,
            Self::AllocCount | Self::LiveCount | Self::HeldCount => Unit::Blocks,
            _ => Unit::Bytes,
        }
    }

    /// Whether it comes of recorded allocations.
    pub fn is_memory(self) -> bool {
        self.unit() != Unit::Microseconds && !self.is_held()
    }

    /// Whether it comes of a snapshot.
    pub fn is_held(self) -> bool {
        matches!(self, Self::HeldBytes | Self::HeldCount)
    }

    pub fn is_recorded(self, meta: &Meta) -> bool {
        match self {
            Self::Cpu => meta.cpu_hz.is_some(),
            Self::Wait => meta.waits,
            Self::Wall => meta.waits && meta.cpu_hz.is_some(),
            Self::HeldBytes | Self::HeldCount => meta.snapshot.is_some(),
            _ => meta.memory.is_some(),
        }
    }
}

/// A sum of scaled samples. Its variance is zero when nothing was left to chance.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub variance: f64,
}

impl Estimate {
    /// One CPU sample. Counts of samples are taken to be Poisson, which errs on the wide side
    /// for a timer that ticks evenly.
    pub fn of_cpu_sample(nanos: u64) -> Self {
        let value = nanos as f64 / 1e3;
        Self { value, variance: value * value }
    }

    /// `nanos` of a wait that stands for `weight` like it.
    pub fn of_wait(nanos: u64, wait: Wait) -> Self {
        let (micros, weight) = (nanos as f64 / 1e3, f64::from(wait.weight));
        let variance = match wait.kind {
            WaitKind::Suspended => weight * (weight - 1.0) * micros * micros,
            WaitKind::Blocked => micros.min(LOOK_NANOS as f64 / 1e3).powi(2),
        };
        Self { value: weight * micros, variance }
    }

    /// Half the width of the 95% confidence interval.
    pub fn margin(self) -> f64 {
        1.96 * self.variance.sqrt()
    }
}

impl AddAssign for Estimate {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.variance += other.variance;
    }
}

impl SubAssign for Estimate {
    /// Takes out a part that was added.
    #[inline]
    fn sub_assign(&mut self, part: Self) {
        self.value -= part.value;
        // Rounding can leave a trace below zero, which has no square root.
        self.variance = (self.variance - part.variance).max(0.0);
    }
}

impl Sum for Estimate {
    fn sum<I: Iterator<Item = Self>>(estimates: I) -> Self {
        let mut sum = Self::default();
        estimates.for_each(|estimate| sum += estimate);
        sum
    }
}

/// What some recorded blocks stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blocks {
    pub bytes: Estimate,
    pub count: Estimate,
}

impl AddAssign for Blocks {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.count += other.count;
    }
}

impl Blocks {
    /// The Horvitz-Thompson estimator: divide by the chance of being recorded.
    #[inline]
    pub(super) fn of(size: u64, interval: Interval) -> Self {
        let (count, bytes, unsure) = match interval {
            Interval::All => (1.0, size as f64, 0.0),
            Interval::Mean(_) => {
                let chance = interval.chance(size.max(1));
                // Whole bytes add and subtract exactly, so a running total does not drift.
                (1.0 / chance, (size as f64 / chance).round(), 1.0 - chance)
            }
        };
        let estimate = |value| Estimate { value, variance: unsure * value * value };
        Self { bytes: estimate(bytes), count: estimate(count) }
    }
}

/// An estimate for each metric.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights([Estimate; Metric::ALL.len()]);

impl Weights {
    pub(super) fn only(metric: Metric, weight: Estimate) -> Self {
        let mut weights = Self::default();
        weights[metric] = weight;
        weights
    }
}

impl AddAssign for Weights {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(weight, other)| *weight += other);
    }
}

impl Index<Metric> for Weights {
    type Output = Estimate;

    #[inline]
    fn index(&self, metric: Metric) -> &Estimate {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Weights {
    #[inline]
    fn index_mut(&mut self, metric: Metric) -> &mut Estimate {
        &mut self.0[metric as usize]
    }
}

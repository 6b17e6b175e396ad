//! Takes a recording's share of the samples that were gathered for a denser one.

use ljprof_core::event::Interval;
use rustc_hash::FxHashMap;

use crate::pipeline::recording::Output;
use crate::sys::clock;

/// For each thread, the CPU time of the ticks that were passed over.
#[derive(Default)]
pub struct CpuThinning {
    unsampled: FxHashMap<u32, u64>,
    /// The period that those times are parts of.
    period: u64,
}

impl CpuThinning {
    /// The time that a tick of `nanos` stands for, if it is kept.
    pub fn weigh(
        &mut self,
        thread: u32,
        nanos: u64,
        own_period: u64,
        gathered: u64,
    ) -> Option<u64> {
        // On average, what is lost here equals the head start that each thread was given.
        if std::mem::replace(&mut self.period, own_period) != own_period {
            self.unsampled.clear();
        }
        if own_period <= gathered {
            return Some(nanos);
        }
        // From 0, a thread shorter than the period would never be seen.
        let first = || fastrand::Rng::with_seed(clock::now()).u64(..own_period);
        let unsampled = self.unsampled.entry(thread).or_insert_with(first);
        let owed = *unsampled + nanos;
        *unsampled = owed % own_period;
        (owed >= own_period).then_some(owed - *unsampled)
    }

    pub fn forget(&mut self, thread: u32) {
        self.unsampled.remove(&thread);
    }
}

pub struct BlockThinning(fastrand::Rng);

impl Default for BlockThinning {
    fn default() -> Self {
        Self(fastrand::Rng::with_seed(clock::now()))
    }
}

impl BlockThinning {
    /// Gives each block the chance that it would have had at the recording's own interval.
    pub fn keeps(&mut self, size: u64, own: Interval, gathered: u64) -> bool {
        let gathered = Interval::Mean(gathered.max(1));
        own == gathered || self.0.f64() * gathered.chance(size) < own.chance(size)
    }
}

/// The interval that a recording takes a block at, and how often the file's has been doubled for
/// that. Under a budget, the source may have chosen it before it heard of a narrower one.
pub fn own_interval(output: &Output, own: Interval, gathered: u64) -> (Interval, u8) {
    let is_budgeted = output.governor.is_some();
    let lag =
        (0..u8::MAX).find(|&lag| !is_budgeted || own.doubled(lag).bytes() >= gathered).unwrap_or(0);
    (own.doubled(lag), output.terms.rates.doublings + lag)
}

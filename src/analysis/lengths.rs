//! The lengths of many spans of time, in bounded memory.

use std::collections::BTreeMap;

/// Lengths keep this many bits, and so are good to within half a percent.
const PRECISION: u32 = 8;

#[derive(Clone, Debug, Default)]
pub struct Lengths {
    pub count: u64,
    pub total_nanos: u64,
    pub longest_nanos: u64,
    /// Whether some stand for others, so that all but the longest seen is an estimate.
    pub are_sampled: bool,
    /// The count and the longest of those that agree in their first bits.
    buckets: BTreeMap<u64, (u64, u64)>,
}

impl Lengths {
    pub fn add(&mut self, nanos: u64, weight: u32) {
        self.count += u64::from(weight);
        self.total_nanos = self.total_nanos.saturating_add(nanos.saturating_mul(weight.into()));
        self.longest_nanos = self.longest_nanos.max(nanos);
        self.are_sampled |= weight > 1;
        let lost = (u64::BITS - nanos.leading_zeros()).saturating_sub(PRECISION);
        self.add_to_bucket(nanos >> lost << lost, (weight.into(), nanos));
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total_nanos = self.total_nanos.saturating_add(other.total_nanos);
        self.longest_nanos = self.longest_nanos.max(other.longest_nanos);
        self.are_sampled |= other.are_sampled;
        other.buckets.iter().for_each(|(&key, &bucket)| self.add_to_bucket(key, bucket));
    }

    fn add_to_bucket(&mut self, key: u64, (count, longest): (u64, u64)) {
        let bucket = self.buckets.entry(key).or_default();
        *bucket = (bucket.0 + count, bucket.1.max(longest));
    }

    /// The length that this many in a hundred do not exceed.
    pub fn percentile(&self, percent: u8) -> u64 {
        let (rank, mut below) = ((u128::from(self.count) * u128::from(percent)).div_ceil(100), 0);
        let reaches = |&&(count, _): &&(u64, u64)| {
            below += u128::from(count);
            below >= rank
        };
        self.buckets.values().find(reaches).map_or(0, |&(_, longest)| longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_follow_the_weights() {
        let (mut lengths, mut rare) = (Lengths::default(), Lengths::default());
        (1..=98).for_each(|step| lengths.add(step * 1_000_000, 10));
        rare.add(7_000_000_000, 20);
        lengths.merge(&rare);
        assert_eq!([50, 98, 99].map(|it| lengths.percentile(it) / 1_000_000), [50, 98, 7000]);
        assert_eq!((lengths.count, lengths.total_nanos / 1_000_000), (1000, 48_510 + 140_000));
    }
}

//! Lines up two sequences that are in the same order, when each has items that the other lacks.

use std::ops::Range;

use super::bounded::Bounded;

/// The most pairs that one alignment may weigh: about a millisecond's work.
const MOST_PAIRS: usize = 500_000;

/// An item on the left.
#[derive(Clone, Copy, Debug, Default)]
struct Row {
    /// Its band.
    start: u32,
    end: u32,
    /// Where its totals begin: one for each item in its band, and one before those.
    totals: u32,
    matched: Option<u32>,
}

impl Row {
    /// The best total for the items up to this one against the first `right`.
    #[inline]
    fn best(self, totals: &[u32], right: u32) -> u32 {
        totals[(self.totals + right.min(self.end).saturating_sub(self.start)) as usize]
    }
}

#[derive(Debug, Default)]
pub struct Aligner {
    /// The first stands for no item.
    rows: Bounded<Row>,
    totals: Bounded<u32>,
    /// How many it has weighed in all.
    pub pairs: u64,
}

impl Aligner {
    /// For sequences up to these lengths. Allocates.
    pub fn make_room(&mut self, left: usize, right: usize) {
        self.totals.clear();
        self.rows.make_room(left + 1);
        self.totals.make_room(MOST_PAIRS.min(left * (right + 1) + 1));
    }

    /// For each item on the left, its match on the right, such that the total score is greatest.
    ///
    /// Each can match only within its band, whose two ends must never fall from one to the next. A
    /// score of 0 is no match. `None` when the bands are too wide.
    pub fn align<B: Iterator<Item = Range<usize>>, S: Fn(usize, usize) -> u32>(
        &mut self,
        bands: B,
        score: S,
    ) -> Option<impl Iterator<Item = Option<usize>> + Clone + use<'_, B, S>> {
        let (rows, mut cells) = (&mut self.rows, 1);
        rows.refill([Row::default()].into_iter())?;
        for band in bands {
            let (start, end) = (band.start as u32, band.end.max(band.start) as u32);
            rows.push(Row { start, end, totals: cells as u32, matched: None })?;
            cells = Some(cells + band.len() + 1).filter(|&cells| cells <= MOST_PAIRS)?;
        }
        self.totals.clear();
        self.totals.resize(cells, 0)?;
        self.pairs += cells as u64;
        for (left, (above, row)) in rows.iter().zip(&rows[1..]).enumerate() {
            let (earlier, own) = self.totals.split_at_mut(row.totals as usize);
            let mut diagonal = above.best(earlier, row.start);
            let mut total = diagonal;
            own[0] = total;
            for (right, cell) in (row.start..row.end).zip(&mut own[1..]) {
                let unmatched = above.best(earlier, right + 1);
                total = total.max(unmatched).max(diagonal + score(left, right as usize));
                (*cell, diagonal) = (total, unmatched);
            }
        }
        let mut end = u32::MAX;
        for left in (0..rows.len() - 1).rev() {
            let (above, row) = (rows[left], &mut rows[left + 1]);
            let total = row.best(&self.totals, end);
            let is_best = |&right: &u32| {
                let score = score(left, right as usize);
                score > 0 && above.best(&self.totals, right) + score == total
            };
            row.matched = (row.start..row.end.min(end)).rev().find(is_best);
            end = row.matched.unwrap_or(end);
        }
        Some(rows[1..].iter().map(|row| Some(row.matched? as usize)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn align(
        bands: &[Range<usize>],
        score: impl Fn(usize, usize) -> u32,
    ) -> Option<Vec<Option<usize>>> {
        let mut aligner = Aligner::default();
        aligner.make_room(bands.len(), 8);
        Some(aligner.align(bands.iter().cloned(), score)?.collect())
    }

    fn best_total(left: &[u32], right: &[u32]) -> u32 {
        let (Some((a, left_rest)), Some((b, right_rest))) =
            (left.split_first(), right.split_first())
        else {
            return 0;
        };
        let matched = if a == b { a + best_total(left_rest, right_rest) } else { 0 };
        matched.max(best_total(left_rest, right)).max(best_total(left, right_rest))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn it_finds_the_best_order_keeping_match(
            left in prop::collection::vec(1_u32..4, 0..7),
            right in prop::collection::vec(1_u32..4, 0..7),
        ) {
            let score = |i: usize, j: usize| if left[i] == right[j] { left[i] } else { 0 };
            let matches = align(&vec![0..right.len(); left.len()], score).unwrap();
            prop_assert!(matches.iter().flatten().is_sorted_by(|a, b| a < b));
            let total: u32 = matches.iter().enumerate().filter_map(|(i, j)| Some(score(i, (*j)?))).sum();
            prop_assert_eq!(total, best_total(&left, &right));
        }
    }

    #[test]
    fn bands_keep_each_item_to_its_own_stretch() {
        let matches = align(&[0..1, 2..2, 2..4, 6..7], |_, _| 1).unwrap();
        assert_eq!(matches, [Some(0), None, Some(3), Some(6)]);
    }
}

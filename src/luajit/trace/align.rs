//! Lines up two sequences that are in the same order, when each has items that the other lacks.

use std::ops::Range;

/// The most pairs that one alignment may weigh: about a millisecond's work.
const BUDGET: usize = 500_000;

/// For each item on the left, its match on the right, such that the total score is greatest.
///
/// Item `i` can match only within `bands[i]`, whose two ends must never fall as `i` grows. A score
/// of 0 is no match. `None` when the bands are too wide.
pub fn align(
    bands: &[Range<usize>],
    score: impl Fn(usize, usize) -> u32,
) -> Option<Vec<Option<usize>>> {
    let mut rows = Vec::with_capacity(bands.len());
    let mut cells = 0;
    for band in bands {
        rows.push(cells);
        cells += band.len() + 1;
    }
    if cells > BUDGET {
        return None;
    }
    // The best total for the first `left` items against the first `right`.
    let best = |totals: &[u32], left: usize, right: usize| {
        left.checked_sub(1).map_or(0, |row| {
            let band = &bands[row];
            totals[rows[row] + right.saturating_sub(band.start).min(band.len())]
        })
    };
    let mut totals = Vec::with_capacity(cells);
    for (left, band) in bands.iter().enumerate() {
        let mut total = best(&totals, left, band.start);
        totals.push(total);
        for right in band.clone() {
            total = total
                .max(best(&totals, left, right + 1))
                .max(best(&totals, left, right) + score(left, right));
            totals.push(total);
        }
    }
    let mut matches = vec![None; bands.len()];
    let mut end = usize::MAX;
    for (left, band) in bands.iter().enumerate().rev() {
        let total = best(&totals, left + 1, end.max(band.start));
        let is_best = |&right: &usize| {
            let score = score(left, right);
            score > 0 && best(&totals, left, right) + score == total
        };
        matches[left] = (band.start..band.end.min(end)).rev().find(is_best);
        end = matches[left].unwrap_or(end);
    }
    Some(matches)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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

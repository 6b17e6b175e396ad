//! Programs whose fate is known, and what is said of them.

use std::collections::VecDeque;

use super::*;

const SIZE: u64 = 64;
const ROUNDS: usize = 60;

/// In each round `A` makes `made(round)` blocks, and keeps the latest `kept(round)` of all that
/// it has made. `B` makes garbage, and then there is a collection.
fn run(
    interval: Interval,
    random: &mut impl FnMut() -> f64,
    made: impl Fn(usize) -> usize,
    kept: impl Fn(usize) -> usize,
) -> Option<Growth> {
    let (mut events, mut live, mut address) = (Vec::new(), VecDeque::new(), 0);
    for round in 0..ROUNDS {
        for _ in 0..made(round) {
            address += SIZE;
            let is_sampled = random() < interval.chance(SIZE);
            events.extend(is_sampled.then(|| alloc(A, address, SIZE)));
            live.push_back(is_sampled.then_some(address));
        }
        events.extend([alloc(B, 0, 1 << 20), MARKED, free(0, 1 << 20)]);
        let dead = live.drain(..live.len().saturating_sub(kept(round)));
        events.extend(dead.flatten().map(|address| free(address, SIZE)).chain([SWEPT]));
    }
    let profile = build_with(interval, events);
    assert!(profile.growth.len() <= 1, "garbage has been retained");
    profile.growth.into_values().next()
}

fn trend(made: impl Fn(usize) -> usize, kept: impl Fn(usize) -> usize) -> Trend {
    run(Interval::All, &mut || 0.0, made, kept).unwrap().trend()
}

fn all(_round: usize) -> usize {
    usize::MAX
}

#[test]
fn leaks_keep_growing() {
    let steady = run(Interval::All, &mut || 0.0, |_| 10, all).unwrap();
    assert_eq!(steady.trend(), Trend::Growing);
    assert!((290.0..=310.0).contains(&(steady.bytes.value / SIZE as f64)), "{steady:?}");
    assert_eq!(trend(|round| usize::from(round >= 50), all), Trend::Growing, "begun late");
    assert_eq!(trend(|round| usize::from(round % 20 == 1), all), Trend::Growing, "in bursts");
    assert_eq!(trend(|_| 500, |round| 50 + round), Trend::Growing, "among blocks in use");
}

#[test]
fn caches_are_level() {
    for full in [1, 10, 29, 40] {
        assert_eq!(trend(|round| usize::from(round < full), all), Trend::Level, "full at {full}");
    }
    assert_eq!(trend(|_| 10, |_| 100), Trend::Level, "evicting");
    assert_eq!(trend(|_| 200, |round| 100 + round / 10), Trend::Level, "with a ripple");
    assert_eq!(trend(|_| 200, |round| 10 + round % 20 * 9), Trend::Level, "a sawtooth");
    assert_eq!(trend(|round| 1 + (5000 >> (round / 3)), all), Trend::Level, "all but full");
    assert_eq!(trend(|round| 100 * usize::from(round == 45), all), Trend::Level, "loaded late");
}

#[test]
fn one_rise_at_the_end_proves_nothing() {
    assert_eq!(trend(|round| 100 * usize::from(round == ROUNDS - 1), all), Trend::Unclear);
}

#[test]
fn sampling_neither_hides_a_leak_nor_makes_one() {
    let mut random = random_numbers();
    let mut growing = |made: usize, kept: usize| {
        let runs = (0..100).map(|_| run(Interval::Mean(1024), &mut random, |_| made, |_| kept));
        runs.flatten().filter(|growth| growth.trend() == Trend::Growing).count()
    };
    // About 55 samples in all.
    assert!(growing(15, usize::MAX) >= 95);
    for (made, kept) in [(15, 30), (15, 200), (100, 2000)] {
        assert!(growing(made, kept) <= 2, "{made} a round, {kept} kept");
    }
}

#[test]
fn garbage_is_what_no_collection_kept() {
    let profile = build([
        alloc(A, 100, 1),
        alloc(A, 200, 2),
        alloc(B, 300, 4),
        free(100, 1),
        MARKED,
        free(200, 2),
        SWEPT,
        free(300, 4),
        alloc(B, 400, 8),
    ]);
    let garbage: Vec<_> =
        profile.garbage.values().map(|it| (it.bytes.value, it.count.value)).collect();
    assert_eq!(garbage, [(3.0, 2.0)]);
}

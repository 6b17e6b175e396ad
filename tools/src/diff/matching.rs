//! Finds which function of one run is which of the other.
//!
//! A name that a file has once in each run is an anchor. The other functions, anonymous or of one
//! name, go by where they are between the anchors. A run holds only the functions that it happened
//! to sample, so their order alone is the last resort.

use std::collections::{BTreeMap, BTreeSet};

use super::identity::{Identity, Namesakes};

/// A function's place in its file, and its index among those of its run.
type Placed = (i64, usize);
/// Before, and after.
type Both<T> = [T; 2];

/// For each function of the run before, its index in the run after.
pub fn partners(runs: Both<&[&Identity]>) -> Vec<Option<usize>> {
    let mut groups = BTreeMap::<Namesakes, Both<Vec<Placed>>>::new();
    let apart = chunks_apart(runs);
    for (run, functions) in runs.into_iter().enumerate() {
        for (index, function) in functions.iter().enumerate() {
            let mut namesakes = function.namesakes.clone();
            if !apart.contains(&chunk(function)) {
                namesakes.digest = 0;
            }
            let group = groups.entry(namesakes).or_default();
            group[run].push((function.place.into(), index));
        }
    }
    let mut partners = vec![None; runs[0].len()];
    let mut pair = |before: Placed, after: Placed| partners[before.1] = Some(after.1);
    let groups: Vec<_> = groups.into_iter().collect();
    for file in
        groups.chunk_by(|one, other| (&one.0.file, one.0.digest) == (&other.0.file, other.0.digest))
    {
        let (mut anchors, mut others) = (vec![[0, 0]], Vec::new());
        for (namesakes, group) in file {
            match (&group[0][..], &group[1][..]) {
                (&[before], &[after]) if namesakes.name.is_some() => {
                    pair(before, after);
                    anchors.push([before.0, after.0]);
                }
                _ => others.push(group),
            }
        }
        let stretches = Stretches::new(anchors);
        for group in others {
            for (anchor, mut functions) in stretches.divide(group) {
                functions.iter_mut().for_each(|functions| functions.sort_unstable());
                pair_in_stretch(&functions, stretches.shifts(anchor), &mut pair);
            }
        }
    }
    partners
}

type Chunk<'a> = (&'a Option<String>, u32);

fn chunk(function: &Identity) -> Chunk<'_> {
    (&function.namesakes.file, function.namesakes.digest)
}

/// The chunks that match only their own code. Any other is taken for an edit of what the other run
/// has under its name, unless there are several that it could be.
fn chunks_apart<'a>(runs: Both<&[&'a Identity]>) -> BTreeSet<Chunk<'a>> {
    let [before, after] = runs.map(|run| BTreeSet::from_iter(run.iter().map(|it| chunk(it))));
    let mut apart = &before & &after;
    let mut changed = BTreeMap::<_, Both<usize>>::new();
    for (run, chunks) in [before, after].iter().enumerate() {
        chunks.difference(&apart).for_each(|chunk| changed.entry(chunk.0).or_default()[run] += 1);
    }
    let marked = runs.into_iter().flatten().filter(|it| it.shows_digest).map(|it| chunk(it));
    apart.extend(marked.filter(|chunk| changed.get(chunk.0) != Some(&[1, 1])));
    apart
}

/// The parts of a file from one anchor to the next.
struct Stretches {
    anchors: Vec<Both<i64>>,
    /// Indices into `anchors`, by their places in each run.
    orders: Both<Vec<usize>>,
}

impl Stretches {
    fn new(mut anchors: Vec<Both<i64>>) -> Self {
        anchors.sort_unstable();
        let orders = [0, 1].map(|run| {
            let mut order: Vec<_> = (0..anchors.len()).collect();
            order.sort_by_key(|&anchor| anchors[anchor][run]);
            order
        });
        Self { anchors, orders }
    }

    /// By the anchor above each. A main chunk, at line 0, is apart from the rest.
    fn divide(&self, group: &Both<Vec<Placed>>) -> BTreeMap<Option<usize>, Both<Vec<Placed>>> {
        let mut stretches = BTreeMap::<_, Both<Vec<_>>>::new();
        for (run, order) in self.orders.iter().enumerate() {
            for &function in &group[run] {
                let above = order.partition_point(|&at| self.anchors[at][run] <= function.0);
                let anchor = (function.0 != 0).then(|| order[above - 1]);
                stretches.entry(anchor).or_default()[run].push(function);
            }
        }
        stretches
    }

    /// How far the anchor above moved, and the one below if there is one.
    fn shifts(&self, anchor: Option<usize>) -> (i64, Option<i64>) {
        let shift = |anchor: usize| self.anchors.get(anchor).map(|[before, after]| after - before);
        (anchor.and_then(shift).unwrap_or(0), anchor.and_then(|anchor| shift(anchor + 1)))
    }
}

fn pair_in_stretch(
    [before, after]: &Both<Vec<Placed>>,
    (above, below): (i64, Option<i64>),
    pair: &mut impl FnMut(Placed, Placed),
) {
    let moved = |index: usize| after[index].0 - before[index].0;
    let kept_its_length = below == Some(above);
    let moved_as_one =
        before.len() == after.len() && (1..before.len()).all(|at| moved(at) == moved(0));
    if moved_as_one && !kept_its_length {
        return before.iter().zip(after).for_each(|(&before, &after)| pair(before, after));
    }
    let (mut next_before, mut next_after) = (0, 0);
    let mut pair_in_order = |before: &[Placed], after: &[Placed]| {
        if before.len() == after.len() {
            before.iter().zip(after).for_each(|(&before, &after)| pair(before, after));
        }
    };
    for (index, &(place, _)) in before.iter().enumerate() {
        let find = |shift| {
            let rest = &after[next_after..];
            let found = rest.partition_point(|other| other.0 < place + shift);
            (rest.get(found)?.0 == place + shift).then_some(next_after + found)
        };
        if let Some(found) = find(above).or_else(|| find(below?)) {
            if !kept_its_length {
                pair_in_order(&before[next_before..index], &after[next_after..found]);
            }
            pair_in_order(&before[index..=index], &after[found..=found]);
            (next_before, next_after) = (index + 1, found + 1);
        }
    }
    if !kept_its_length {
        pair_in_order(&before[next_before..], &after[next_after..]);
    }
}

//! The notes on a VM's finished traces. Adding a trace's only appends to a few lists.

use std::ops::Range;

use super::notes::{Call, CallId, CallName, Notes, Point, Step};
use crate::luajit::heap::Trace;

/// The size below which the notes of traces that are gone are not worth a search.
const FIRST_PRUNING: usize = 4096;
/// An area of machine code begins with a header of this size, so traces that are closer share one.
const AREA_HEADER: u64 = 16;

#[derive(Debug)]
struct Entry {
    number: u16,
    is_cut: bool,
    code: Range<u64>,
    start: u64,
    calls: Range<u32>,
    steps: Range<u32>,
    names: Vec<CallName>,
}

/// An entry outlives its trace, until another takes its number.
#[derive(Debug, Default)]
pub(super) struct Archive {
    /// In the order of their making, as are the next two.
    entries: Vec<Entry>,
    calls: Vec<Call>,
    steps: Vec<Step>,
    /// The index of each number's latest entry.
    by_number: Vec<Option<u32>>,
    /// LuaJIT fills an area from the top, so the entries form runs of falling addresses. This is
    /// the index at which each begins.
    runs: Vec<usize>,
    kept_by_last_pruning: usize,
}

/// The notes on one trace.
#[derive(Clone, Copy)]
pub(super) struct Noted<'a> {
    /// It holds until the next pruning.
    pub index: usize,
    entry: &'a Entry,
    calls: &'a [Call],
    pub steps: &'a [Step],
}

impl<'a> Noted<'a> {
    pub fn is_cut(self) -> bool {
        self.entry.is_cut
    }

    pub fn call(self, id: CallId) -> Option<Call> {
        self.calls.get(usize::from(id.get()) - 1).copied()
    }

    pub fn name(self, id: CallId) -> Option<&'a [u8]> {
        let names = &self.entry.names;
        Some(&names[names.binary_search_by_key(&id, |name| name.0).ok()?].1)
    }

    /// That of the recorded instruction at `index`.
    pub fn leaf(self, index: u16) -> Option<Point> {
        self.steps[..self.steps.partition_point(|step| step.first <= index)].last()?.leaf
    }
}

fn indexes(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

fn spare<T>(all: &Vec<T>) -> usize {
    all.capacity() - all.len()
}

#[inline(always)]
fn append<T: Copy>(all: &mut Vec<T>, new: &[T]) -> Range<u32> {
    all.extend_from_slice(new);
    (all.len() - new.len()) as u32..all.len() as u32
}

/// Moves the items in `range` down to `end`, which then follows them.
fn move_down<T: Copy>(all: &mut [T], range: &mut Range<u32>, end: &mut u32) {
    all.copy_within(indexes(range), *end as usize);
    *range = *end..*end + (range.end - range.start);
    *end = range.end;
}

impl Archive {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, number: u16) -> Option<Noted<'_>> {
        let index = (*self.by_number.get(usize::from(number))?)? as usize;
        let entry = &self.entries[index];
        let (calls, steps) = (indexes(&entry.calls), indexes(&entry.steps));
        Some(Noted { index, entry, calls: &self.calls[calls], steps: &self.steps[steps] })
    }

    /// `None` if the notes are of an earlier trace of its number.
    pub fn of(&self, trace: &Trace) -> Option<Noted<'_>> {
        let noted = self.get(trace.number.try_into().ok()?)?;
        (noted.entry.code == trace.code && noted.entry.start == trace.start).then_some(noted)
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &[Step]> {
        self.entries.iter().map(|entry| &self.steps[indexes(&entry.steps)])
    }

    /// The last trace to have had machine code at `address`.
    pub fn number_at(&self, address: u64) -> Option<u16> {
        let mut end = self.entries.len();
        self.runs.iter().rev().find_map(|&start| {
            let run = &self.entries[start..std::mem::replace(&mut end, start)];
            (run.last()?.code.start..run.first()?.code.end).contains(&address).then_some(())?;
            let entry = run.get(run.partition_point(|entry| entry.code.start > address))?;
            entry.code.contains(&address).then_some(entry.number)
        })
    }

    /// Whether `add` would allocate nothing, and leave nothing for `prune` to do.
    #[inline(always)]
    pub fn has_room(&self, trace: &Trace, notes: &Notes) -> bool {
        let (calls, steps) = (notes.calls.len(), notes.steps.len());
        spare(&self.entries).min(spare(&self.runs)) > 0
            && spare(&self.calls) >= calls
            && spare(&self.steps) >= steps
            && (trace.number as usize) < self.by_number.len()
            && notes.names.capacity() == 0
            && self.size() + 1 + calls + steps < self.next_pruning()
    }

    /// True if the trace begins a run. Only then can code have taken the place of other code.
    #[inline(always)]
    pub fn add(&mut self, trace: &Trace, notes: &mut Notes) -> bool {
        let (index, number) = (self.entries.len(), trace.number as usize);
        let gap = self.entries.last().and_then(|last| last.code.start.checked_sub(trace.code.end));
        let begins_run = gap.is_none_or(|gap| gap >= AREA_HEADER);
        self.runs.extend(begins_run.then_some(index));
        if number >= self.by_number.len() {
            self.by_number.resize((number + 1).next_power_of_two(), None);
        }
        self.by_number[number] = Some(index as u32);
        self.entries.push(Entry {
            number: number as u16,
            is_cut: notes.is_cut,
            code: trace.code.clone(),
            start: trace.start,
            calls: append(&mut self.calls, &notes.calls),
            steps: append(&mut self.steps, &notes.steps),
            names: std::mem::take(&mut notes.names),
        });
        begins_run
    }

    #[inline]
    fn next_pruning(&self) -> usize {
        FIRST_PRUNING.max(2 * self.kept_by_last_pruning)
    }

    #[inline]
    fn size(&self) -> usize {
        self.entries.len() + self.calls.len() + self.steps.len()
    }

    /// Drops the entries whose numbers others have taken, whenever the archive has doubled. True
    /// if any are dropped.
    #[inline]
    pub fn prune(&mut self) -> bool {
        self.size() >= self.next_pruning() && self.prune_now()
    }

    #[cold]
    fn prune_now(&mut self) -> bool {
        let (mut index, mut kept, mut calls, mut steps, mut floor) = (0, 0, 0, 0, 0);
        self.runs.clear();
        self.entries.retain_mut(|entry| {
            let latest = &mut self.by_number[usize::from(entry.number)];
            let is_kept = *latest == Some(index);
            if is_kept {
                *latest = Some(kept);
                move_down(&mut self.calls, &mut entry.calls, &mut calls);
                move_down(&mut self.steps, &mut entry.steps, &mut steps);
                self.runs.extend((entry.code.end > floor).then_some(kept as usize));
                (floor, kept) = (entry.code.start, kept + 1);
            }
            index += 1;
            is_kept
        });
        self.calls.truncate(calls as usize);
        self.steps.truncate(steps as usize);
        self.kept_by_last_pruning = self.size();
        kept < index
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 16, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default()
        })]

        /// Each trace is a number, a size, and a flush if the third is 0.
        #[test]
        fn it_keeps_each_live_trace_and_few_others(
            traces in prop::collection::vec((1_u32..40, 1_u16..60, 0..30), 2000),
        ) {
            const TOP: u64 = 1 << 30;
            let (mut archive, mut live, mut top) = (Archive::default(), BTreeMap::new(), TOP);
            for (serial, (number, size, flush)) in (0..).zip(traces) {
                let is_reused = flush == 0 && top != TOP;
                if is_reused {
                    live.clear();
                    top = TOP;
                }
                let trace = Trace { number, proto: 0, start: 0, code: top - u64::from(size)..top };
                let leaf = Some(Point { call: CallId::MIN, pc: serial });
                let mut notes = Notes::default();
                notes.steps.extend((0..size).map(|first| Step { first, leaf }));
                archive.prune();
                prop_assert_eq!(archive.add(&trace, &mut notes), top == TOP);
                top = trace.code.start;
                live.insert(number, (trace, leaf));
                for (trace, leaf) in live.values() {
                    prop_assert_eq!(archive.of(trace).unwrap().leaf(0), *leaf);
                    for address in [trace.code.start, trace.code.end - 1] {
                        prop_assert_eq!(archive.number_at(address), Some(trace.number as u16));
                    }
                }
                prop_assert!(archive.size() < 2 * 41 * 61);
            }
        }
    }
}

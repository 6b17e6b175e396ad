//! Tells what a long run of a task was spent on, from the ticks and the looks that fell within it.

use std::hash::Hash;

use ljprof_core::event::{Frame, StackId, VmId};
use ljprof_core::latency::StallKind;
use ljprof_core::stacks::{Renumbering, Stacks};
use rustc_hash::FxHashMap;

use crate::pipeline::records::{Span, SpanKind};

/// A run that has more keeps only the heaviest half, summed by stack.
const MOST_SIGHTINGS: usize = 4096;

#[derive(Default)]
pub struct Stalls {
    sightings: Vec<Sighting>,
    /// A run that outlasts a file is reported in parts.
    reported_until: u64,
}

#[derive(Clone, Copy)]
struct Sighting {
    time: u64,
    nanos: u64,
    kind: StallKind,
    vm: Option<VmId>,
    stack: StackId,
}

impl Stalls {
    /// The thread was found so at `time`, which stands for the `nanos` before.
    pub fn see(
        &mut self,
        (time, nanos): (u64, u64),
        kind: StallKind,
        vm: Option<VmId>,
        stack: StackId,
    ) {
        self.sightings.push(Sighting { time, nanos, kind, vm, stack });
    }

    /// Each run that began before `time` has been explained. `is_one_run` if no other has begun since.
    pub fn forget_before(&mut self, time: u64, is_one_run: bool) {
        self.sightings.retain(|it| it.time >= time);
        if is_one_run && self.sightings.len() > MOST_SIGHTINGS {
            let mut sums = FxHashMap::<_, Sighting>::default();
            for it in self.sightings.drain(..) {
                sums.entry((it.stack, it.kind as u8))
                    .and_modify(|sum| sum.nanos += it.nanos)
                    .or_insert(it);
            }
            self.sightings.extend(sums.into_values());
            self.sightings.sort_unstable_by_key(|it| std::cmp::Reverse(it.nanos));
            self.sightings.truncate(MOST_SIGHTINGS / 2);
        }
    }

    pub fn explain(&mut self, run: Span, is_open: bool, stacks: &mut Stacks) -> Span {
        let start = run.start.max(self.reported_until).min(run.end);
        self.reported_until = self.reported_until.max(run.end);
        let length = run.end - start;
        let within = self.sightings.iter().filter(|it| (start + 1..=run.end).contains(&it.time));
        let mut within: Vec<_> =
            within.map(|&it| Sighting { nanos: it.nanos.min(length), ..it }).collect();
        let total =
            |kind| within.iter().filter(|it| it.kind == kind).map(|it| it.nanos).sum::<u64>();
        let [computing, collecting, blocked] =
            [StallKind::Cpu, StallKind::Gc, StallKind::Blocked].map(total);
        let cpu_nanos = computing + collecting;
        let kind = match () {
            () if cpu_nanos.max(blocked) < length / 4 => StallKind::Unseen,
            () if blocked > cpu_nanos => StallKind::Blocked,
            () if collecting > computing => StallKind::Gc,
            () => StallKind::Cpu,
        };
        within.retain(|it| it.kind == kind || kind == StallKind::Unseen);
        let vm = heaviest(within.iter().map(|it| (it.vm, it.nanos))).and_then(|(vm, _)| vm);
        let labels = heaviest(within.iter().map(|it| (stacks.split_labels(it.stack).1, it.nanos)));
        let labels = labels.map_or(stacks.split_labels(run.stack).1, |(labels, _)| labels);
        // The few samples of a run that was mostly elsewhere say nothing of where.
        within.retain(|_| kind != StallKind::Unseen);
        let stack = common_stack(&within, stacks);
        let stack = labels.map_or(stack, |labels| stacks.push_plain(stack, labels));
        Span { vm, stack, start, end: run.end, kind: SpanKind::Run { kind, cpu_nanos, is_open } }
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.sightings.iter_mut().for_each(|it| it.stack = renumbering.stack(it.stack));
    }
}

fn heaviest<T: Hash + Eq>(weighed: impl Iterator<Item = (T, u64)>) -> Option<(T, u64)> {
    let mut sums = FxHashMap::<_, u64>::default();
    weighed.for_each(|(item, nanos)| *sums.entry(item).or_default() += nanos);
    sums.into_iter().max_by_key(|&(_, nanos)| nanos)
}

/// The deepest chain of functions that has half of the time or more, each at its costliest line.
fn common_stack(sightings: &[Sighting], stacks: &mut Stacks) -> StackId {
    let leaf_first = |stack| -> Vec<Frame> {
        let bare = stacks.split(stacks.split_labels(stack).0);
        std::iter::successors(bare, |&(parent, _)| stacks.split(parent)).map(|it| it.1).collect()
    };
    let mut paths: Vec<_> = sightings.iter().map(|it| (leaf_first(it.stack), it.nanos)).collect();
    let (total, mut common) = (sightings.iter().map(|it| it.nanos).sum::<u64>(), StackId::EMPTY);
    loop {
        let next = paths.iter().filter_map(|(path, nanos)| Some((path.last()?.function, *nanos)));
        let Some((function, _)) = heaviest(next).filter(|&(_, nanos)| 2 * nanos >= total) else {
            return common;
        };
        paths.retain(|(path, _)| path.last().is_some_and(|frame| frame.function == function));
        let frames = paths.iter_mut().filter_map(|(path, nanos)| Some((path.pop()?, *nanos)));
        common = heaviest(frames).map_or(common, |(frame, _)| stacks.push(common, frame));
    }
}

//! The collector: its pauses, who has asked for them, and who has made the garbage.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ljprof_core::analysis::{Lengths, Profile};
use ljprof_core::latency::PauseCause;

use super::memory::{Answer, Question};
use super::{Path, Paths, View};

pub struct Collector<'a> {
    pub profile: &'a Profile,
    pub paths: Paths,
    /// `None` if pauses were not recorded.
    pub pauses: Option<[Pauses; 2]>,
    /// `None` if memory was not.
    pub garbage: Option<Answer<'a>>,
}

pub struct Pauses {
    pub cause: PauseCause,
    pub lengths: Lengths,
    /// The longest in all first.
    pub stacks: Vec<(Path, Lengths)>,
}

impl Pauses {
    pub fn is_exact(&self, lengths: &Lengths) -> bool {
        self.cause == PauseCause::Requested && !lengths.are_sampled
    }
}

impl<'a> Collector<'a> {
    pub fn new(view: &View<'a>) -> Self {
        let (profile, paths) = (view.profile, Paths::new(view));
        let of_cause = |cause| {
            let (mut lengths, mut stacks) = (Lengths::default(), BTreeMap::<_, Lengths>::new());
            for ((_, stack), part) in
                profile.latency.pauses.iter().filter(|(key, _)| key.0 == cause)
            {
                lengths.merge(part);
                stacks.entry(paths.of(*stack)).or_default().merge(part);
            }
            let mut stacks = Vec::from_iter(stacks);
            stacks.sort_by_key(|(_, lengths)| Reverse(lengths.total_nanos));
            Pauses { cause, lengths, stacks }
        };
        let meta = &profile.recording.meta;
        let pauses =
            meta.pauses.then(|| [PauseCause::Requested, PauseCause::Automatic].map(of_cause));
        let garbage = meta.memory.map(|_| Answer::new(Question::Garbage, view));
        Self { profile, paths, pauses, garbage }
    }
}

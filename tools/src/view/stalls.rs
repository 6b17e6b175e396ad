//! The times that one fiber or request kept its event loop.

use std::cmp::Reverse;

use ljprof_core::analysis::{Profile, StallAt};
use ljprof_core::latency::{SHORTEST_STALL_NANOS, StallKind};

use super::{Label, Paths, View};

pub const USUAL_THRESHOLD_NANOS: u64 = 50_000_000;

pub struct Stalls<'a> {
    pub profile: &'a Profile,
    pub threshold_nanos: u64,
    /// In order of time.
    pub all: Vec<&'a StallAt>,
    paths: Paths,
}

impl<'a> Stalls<'a> {
    pub fn new(view: &View<'a>, threshold_nanos: u64) -> Self {
        let (profile, threshold_nanos) = (view.profile, threshold_nanos.max(SHORTEST_STALL_NANOS));
        let all = profile.latency.stalls.iter().filter(|it| it.stall.nanos >= threshold_nanos);
        Self { profile, threshold_nanos, all: all.collect(), paths: Paths::new(view) }
    }

    /// In order of time.
    pub fn longest(&self, count: usize) -> Vec<&'a StallAt> {
        let mut longest = self.all.clone();
        longest.sort_by_key(|it| Reverse(it.stall.nanos));
        longest.truncate(count);
        longest.sort_by_key(|it| it.start_nanos);
        longest
    }

    /// Leaf first. There are none if it was not seen.
    pub fn frames(&self, stall: &StallAt) -> impl Iterator<Item = &Label> {
        let is_seen = stall.stall.kind != StallKind::Unseen;
        self.paths.frames(self.paths.of(stall.stack)).filter(move |_| is_seen)
    }
}

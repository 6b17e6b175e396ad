//! The resident size, and how much of its growth the heaps explain.

use ljprof_core::analysis::{Metric, Profile, Sizes};
use ljprof_core::event::HeapKind;

/// A host's start and our own tables take less than this.
const LEAST_GROWTH: u64 = 32 << 20;
/// With its allocator's headers and holes, a heap can take this many times its size.
const SLACK: u64 = 2;

/// Each figure is a sum over the processes.
pub struct Resident {
    pub sizes: Sizes,
    /// `None` if it was not recorded.
    pub lua: Option<Sizes>,
    /// The most that each of the other heaps has had live, if it has been read.
    pub native: Vec<(HeapKind, u64)>,
}

impl Resident {
    pub fn new(profile: &Profile) -> Option<Self> {
        let recording = &profile.recording;
        let all = [profile]
            .into_iter()
            .chain(&profile.other_heaps)
            .filter(|it| it.recording.heap != HeapKind::Lua);
        Some(Self {
            sizes: recording.processes.iter().filter_map(|it| it.resident).reduce(Sizes::plus)?,
            lua: recording.vms.values().filter_map(|vm| vm.heap).reduce(Sizes::plus),
            native: all
                .map(|it| (it.recording.heap, it.total(Metric::PeakBytes).value as u64))
                .collect(),
        })
    }

    pub fn growth(&self) -> u64 {
        self.sizes.last.saturating_sub(self.sizes.first)
    }

    /// Whether it has grown by much more than the Lua heap is known to have.
    pub fn outgrows_lua(&self) -> bool {
        let lua = self.lua.map_or(0, |lua| lua.largest - lua.first);
        let rest = self.growth().saturating_sub(lua.saturating_mul(SLACK));
        rest >= LEAST_GROWTH.max(self.sizes.first / 20)
    }

    /// Whether most of the growth is in none of the heaps that have been read.
    pub fn is_unexplained(&self) -> bool {
        self.native.iter().map(|&(_, bytes)| bytes).fold(0, u64::saturating_add)
            < self.growth() / SLACK
    }
}

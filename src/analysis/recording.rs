//! The facts of a recording that belong to no stack.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, Range};

use super::jit::Compiler;
use super::spending::Spending;
use crate::event::{ChunkLoad, HeapKind, Interval, Meta, StackId, Text, Timer, VmId, VmState};

#[derive(Debug, Default)]
pub struct Recording {
    /// The first file's, but with the earliest start and the coarsest settings of them all. Those
    /// of a file with a budget are the means of what it used.
    pub meta: Meta,
    /// Those of one process are together, the earliest first.
    pub files: Vec<File>,
    /// The one that the memory metrics are of, and that each `Meta::memory` here tells of.
    pub heap: HeapKind,
    /// Those that some file records.
    pub heaps: BTreeSet<HeapKind>,
    pub processes: Vec<Process>,
    /// The selected time that the files cover, since the start of the earliest.
    pub start_nanos: u64,
    pub duration_nanos: u64,
    /// `false` when some file ended early.
    pub complete: bool,
    pub vms: BTreeMap<VmKey, Vm>,
    pub threads: BTreeMap<ThreadKey, Thread>,
    pub cpu: CpuTime,
    /// Indexed by `VmState`.
    pub cpu_by_state: [CpuTime; VmState::Profiler as usize + 1],
    /// The samples that have an `[unknown]` frame anywhere in their stack.
    pub unknown_cpu: CpuTime,
    pub dropped_samples: u64,
    pub usage: Option<Usage>,
    /// Over the files that have a budget.
    pub spending: Option<Spending>,
    /// Allocations, reallocations and frees, as recorded and not scaled.
    pub memory_events: u64,
    pub dropped_memory_events: u64,
    pub refusals: Option<Refusals>,
    pub loads: BTreeSet<ChunkLoad>,
}

impl Recording {
    pub(super) fn summarize_files(&mut self, origin_unix_nanos: u64, times: Range<u64>) {
        self.spending = self.files.iter().filter_map(|file| file.spending).reduce(Spending::merge);
        self.meta = Meta {
            started_unix_nanos: origin_unix_nanos,
            cpu_hz: self.files.iter().filter_map(File::cpu_hz).min(),
            memory: self.files.iter().filter_map(File::interval).max(),
            native: self.files.iter().filter_map(|file| file.meta.native).max(),
            budget: self.spending.map(|spending| spending.budget),
            waits: self.files.iter().any(|file| file.meta.waits),
            pauses: self.files.iter().any(|file| file.meta.pauses),
            ..self.files.first().map(|file| file.meta.clone()).unwrap_or_default()
        };
        let start = self.files.iter().map(|file| file.start_nanos).min().unwrap_or(0);
        let end = self.files.iter().map(File::end_nanos).max().unwrap_or(0);
        self.start_nanos = start.max(times.start);
        self.duration_nanos = end.min(times.end).saturating_sub(self.start_nanos);
        self.complete = self.files.iter().all(|file| file.complete);
    }

    pub fn pid(&self, process: usize) -> u32 {
        self.processes[process].meta.pid
    }

    /// Completed collections, in all VMs.
    pub fn collections(&self) -> u64 {
        self.vms.values().map(|vm| vm.collections).sum()
    }

    /// Whether nothing has told the garbage among its live blocks from the rest.
    pub fn lacks_collection(&self) -> bool {
        self.heap == HeapKind::Lua && self.collections() == 0
    }

    /// Whether some VM is older than the recording.
    pub fn began_late(&self) -> bool {
        self.vms.values().any(|vm| vm.late)
    }

    /// The kinds of timer that drove its threads, each once.
    pub fn timers(&self) -> impl Iterator<Item = Timer> + '_ {
        [Timer::Perf, Timer::Posix]
            .into_iter()
            .filter(|&timer| self.threads.values().any(|thread| thread.timer == Some(timer)))
    }
}

#[derive(Debug, Default)]
pub struct File {
    pub meta: Meta,
    /// An index into `Recording::processes`.
    pub process: usize,
    /// Since the start of the earliest file.
    pub start_nanos: u64,
    /// The latest time that it mentions.
    pub duration_nanos: u64,
    pub complete: bool,
    /// Whether it says where its relative chunks were loaded.
    pub has_loads: bool,
    /// Of every kind, definitions included.
    pub events: u64,
    pub spending: Option<Spending>,
}

impl File {
    pub(super) fn cpu_hz(&self) -> Option<u32> {
        self.spending.and_then(|it| it.cpu_hz()).map(|[_, mean, _]| mean).or(self.meta.cpu_hz)
    }

    pub(super) fn interval(&self) -> Option<Interval> {
        self.spending.and_then(|it| it.mean_interval()).or(self.meta.memory)
    }

    pub fn end_nanos(&self) -> u64 {
        self.start_nanos.saturating_add(self.duration_nanos)
    }

    /// Whether `next` can be of the same process. Tarantool's files do not say.
    pub(super) fn may_go_on_in(&self, next: &Meta) -> bool {
        next.pid != 0 && Process::identity(&self.meta) == Process::identity(next)
    }
}

#[derive(Debug)]
pub struct Process {
    /// That of its first file.
    pub meta: Meta,
    /// When it had the most bytes live.
    pub peak_nanos: Option<u64>,
    pub resident: Option<Sizes>,
}

/// What some readings of a size came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub first: u64,
    pub last: u64,
    pub largest: u64,
}

impl Sizes {
    pub(super) fn note(sizes: &mut Option<Self>, bytes: u64) {
        let sizes = sizes.get_or_insert(Self { first: bytes, ..Self::default() });
        (sizes.last, sizes.largest) = (bytes, sizes.largest.max(bytes));
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            first: self.first.saturating_add(other.first),
            last: self.last.saturating_add(other.last),
            largest: self.largest.saturating_add(other.largest),
        }
    }
}

impl Process {
    /// What all the files of one process have in common.
    pub fn identity(meta: &Meta) -> (&[u8], u32, &[u8]) {
        (&meta.host_name, meta.pid, &meta.executable)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VmKey {
    /// An index into `Recording::processes`.
    pub process: usize,
    pub id: VmId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadKey {
    /// An index into `Recording::processes`.
    pub process: usize,
    pub id: u32,
}

#[derive(Debug, Default)]
pub struct Vm {
    pub version: Text,
    /// Older than the recording, so that its earlier blocks are unknown.
    pub late: bool,
    /// Older than the first file, which carries its blocks over from earlier ones.
    pub continued: bool,
    pub closed: bool,
    pub collections: u64,
    pub cpu: CpuTime,
    /// As its collector was seen to count.
    pub heap: Option<Sizes>,
    /// `None` if it has no JIT compiler, or the files do not say.
    pub compiler: Option<Box<Compiler>>,
}

#[derive(Debug, Default)]
pub struct Thread {
    pub name: Text,
    pub timer: Option<Timer>,
    pub cpu: CpuTime,
    /// The CPU time in which it got no ticks.
    pub unsampled_nanos: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    pub samples: u64,
    pub nanos: u64,
}

impl AddAssign for CpuTime {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.nanos = self.nanos.saturating_add(other.nanos);
    }
}

/// The kernel's account of the process's CPU time, at its last reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub process_nanos: u64,
    /// Spent on ljprof's own threads.
    pub profiler_nanos: u64,
    /// What the samples up to that reading stand for.
    pub sampled_nanos: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.process_nanos = self.process_nanos.saturating_add(other.process_nanos);
        self.profiler_nanos = self.profiler_nanos.saturating_add(other.profiler_nanos);
        self.sampled_nanos = self.sampled_nanos.saturating_add(other.sampled_nanos);
    }
}

impl Usage {
    /// The host's CPU time that no sample stands for, such as that of threads that run no Lua.
    pub fn unseen_nanos(self) -> u64 {
        self.process_nanos.saturating_sub(self.profiler_nanos).saturating_sub(self.sampled_nanos)
    }
}

/// The requests that the allocator refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusals {
    pub count: u64,
    pub last_size: u64,
    pub last_stack: StackId,
}

//! The facts of a recording that belong to no stack.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::event::{Meta, StackId, Text, Timer, VmId, VmState};

#[derive(Debug, Default)]
pub struct Recording {
    pub meta: Meta,
    /// The latest time that it mentions.
    pub duration_nanos: u64,
    /// `false` when it ended early.
    pub complete: bool,
    /// Of every kind, definitions included.
    pub events: u64,
    pub vms: BTreeMap<VmId, Vm>,
    pub threads: BTreeMap<u32, Thread>,
    pub cpu: CpuTime,
    /// Indexed by `VmState`.
    pub cpu_by_state: [CpuTime; VmState::ALL.len()],
    /// The samples that have an `[unknown]` frame anywhere in their stack.
    pub unknown_cpu: CpuTime,
    pub dropped_samples: u64,
    pub usage: Option<Usage>,
    /// Allocations, reallocations and frees, as recorded and not scaled.
    pub memory_events: u64,
    pub dropped_memory_events: u64,
    pub refusals: Option<Refusals>,
}

impl Recording {
    /// Completed collections, in all VMs.
    pub fn collections(&self) -> u64 {
        self.vms.values().map(|vm| vm.collections).sum()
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
pub struct Vm {
    pub version: Text,
    /// Older than the recording, so that its earlier blocks are unknown.
    pub late: bool,
    pub closed: bool,
    pub collections: u64,
    pub cpu: CpuTime,
    /// The last and the largest size that its collector was seen to count.
    pub heap_bytes: Option<u64>,
    pub largest_heap_bytes: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Thread {
    pub name: Text,
    pub timer: Option<Timer>,
    pub cpu: CpuTime,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub process_nanos: u64,
    /// Spent on ljprof's own threads.
    pub profiler_nanos: u64,
    /// What the samples up to that reading stand for.
    pub sampled_nanos: u64,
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

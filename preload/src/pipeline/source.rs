//! What the pipeline needs of a source: its records, and a way to tell it how many are wanted.

use std::io;

use ljprof_core::event::{Text, Timer, VmId};
use ljprof_core::luajit::heap::GcState;

use super::aborts::Aborted;
use super::records::RecordReader;

/// A VM that is recorded looks at the clock and its collector at least this often, in bytes
/// allocated.
pub const HEARTBEAT: u64 = 16 << 10;

/// Which allocations the recordings need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub every: bool,
    /// Whether the allocations that are not sampled need more than their innermost frame.
    pub whole_stacks: bool,
    /// The mean bytes between samples; 0 for no sampling.
    pub interval: u64,
}

impl Demand {
    /// To fit an atomic.
    pub fn pack(self) -> u64 {
        self.interval.min(u64::MAX >> 2) << 2
            | u64::from(self.whole_stacks) << 1
            | u64::from(self.every)
    }

    pub fn unpack(bits: u64) -> Self {
        Self { every: bits & 1 != 0, whole_stacks: bits & 2 != 0, interval: bits >> 2 }
    }
}

/// What a source says that does not fit a ring.
pub enum News {
    VmOpened(VmSource),
    VmRecords(VmId, RecordReader),
    TraceAborted(VmId, Box<Aborted>),
    ThreadStarted(ThreadSource),
    ThreadEnded(u32),
}

pub struct VmSource {
    pub id: VmId,
    pub version: Text,
    /// Whether it is older than the session, so that no recording can have seen all of it.
    pub is_late: bool,
    pub control: Box<dyn VmControl>,
}

/// Called on the pipeline's thread, while another may be running the VM.
pub trait VmControl: Send {
    /// It holds from the VM's next allocation on.
    fn set_demand(&self, demand: Demand);
    /// `None` once the VM is closing.
    fn gc_state(&self) -> Option<GcState>;
    /// While the VM is recorded, this goes up for each [`HEARTBEAT`] that it allocates.
    fn beats(&self) -> u64;
}

pub struct ThreadSource {
    pub id: u32,
    pub name: Text,
    pub records: RecordReader,
    pub control: Box<dyn ThreadControl>,
}

/// Called on the pipeline's thread. The timers stop when it is dropped.
pub trait ThreadControl: Send {
    /// `period` is the CPU time between two ticks.
    fn start_timers(&mut self, period: u64) -> io::Result<Timer>;
    fn stop_timers(&mut self);
}

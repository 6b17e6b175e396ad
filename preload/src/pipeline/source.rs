//! What the pipeline needs of a source: its records, and a way to tell it how many are wanted.

use ljprof_core::luajit::walk::Registers;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ljprof_core::event::{Event, Text, VmId};
use ljprof_core::jit::{Counts, Settings};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::luajit::trace::aborts::Setback;

use super::records::{RecordReader, RecordWriter, SampledThread};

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
    Setback(VmId, Box<Setback>),

    ThreadStarted(Box<ThreadSource>),
    /// With its key.
    ThreadEnded(u64),
}

pub struct VmSource {
    pub id: VmId,
    pub version: Text,
    /// Whether it is older than the session, so that no recording can have seen all of it.
    pub is_late: bool,
    pub control: Box<dyn VmControl>,
    pub jit: Option<Arc<dyn JitGauge>>,
}

/// Called on the pipeline's thread, also once the VM has closed.
pub trait JitGauge: Send + Sync {
    /// What the compiler has done since the VM was announced, and how it is set.
    fn read(&self) -> Option<(Counts, Settings)>;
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

/// The allocators outside Lua. Called on the pipeline's thread.
pub trait NativeControl: Send {
    /// Patches them. Gives what a file is to be told: each heap that is watched, and each gap.
    fn watch(&self) -> Vec<Event>;
    fn unwatch(&self);
}

/// A ring of CPU samples. When its thread ends, a new one may take it over, and says so in the ring.
pub struct ThreadSource {
    pub key: u64,
    pub records: RecordReader,
    pub control: Box<dyn ThreadControl>,
    pub tasks: Box<dyn TaskControl>,
}

/// Called on the pipeline's thread.
pub trait ThreadControl: Send {
    /// Begins to count the CPU time that brings no tick.
    fn restart_silence(&self);
    /// That time, if it is too long for chance.
    fn unsampled(&self, period: u64) -> Option<Unsampled>;
    /// Lets all threads have perf timers, if the system does, for as long as what it gives is kept.
    fn allow_perf(&self) -> Box<dyn Send>;
    /// `period` is the mean CPU time between two ticks, the same for all threads. In a hurry, it
    /// leaves what is slow to the thread itself.
    fn set_period(&self, period: Option<u64>, is_hurried: bool);
    /// Gives a perf timer to a thread that has run for long with no tick from its POSIX timer.
    fn hasten_first_tick(&self);
    /// From this time on, all threads let the pipeline's run first.
    fn give_way_from(&self, time: Option<u64>);
    /// The nanoseconds that a perf timer's interrupt takes, if there are such timers. It is slow.
    fn measure_interrupt(&self) -> Option<u64>;
    /// The thread that made the ring, if it still has it and has a timer.
    fn first_thread(&self) -> Option<SampledThread>;
}

/// The fibers or the requests of a thread. Called on the pipeline's.
pub trait TaskControl: Send {
    /// `None` once it has ended.
    fn thread(&self) -> Option<u32>;
    fn activity(&self) -> Activity;
    /// What the next two need, for any thread. `None` if the host's memory cannot be read.
    fn new_visitor(&self, records: RecordWriter) -> Option<Box<dyn Any + Send>>;
    /// Sends a span with no times, if the thread `is_still` blocked after its stack has been walked.
    fn send_blocked(
        &self,
        visitor: &mut dyn Any,
        registers: Registers,
        is_still: &dyn Fn() -> bool,
    );
    /// Reports each wait as far as `until`, while it may `go_on`. Gives how many it has left out.
    fn send_open_waits(
        &self,
        visitor: &mut dyn Any,
        until: u64,
        go_on: &mut dyn FnMut() -> bool,
    ) -> u64;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// The thread has no event loop that we know.
    NoLoop,
    InLoop,
    InTask {
        since: u64,
    },
}

/// Which spans the recordings need.
#[derive(Default)]
pub struct Timing {
    /// When the first of them came to need any, or 0.
    pub since: AtomicU64,
    pub has_waits: AtomicBool,
}

/// What the sources of CPU samples share, so that a new thread need not wait for the pipeline's.
#[derive(Default)]
pub struct Sampling {
    /// 0 for no sampling.
    pub period: AtomicU64,
    pub has_perf: AtomicBool,
    /// When the pipeline's thread counts as starved, or 0.
    pub give_way_from: AtomicU64,
    pub has_warned: AtomicBool,
    pub last_key: AtomicU64,
    /// How many sources have ended that the pipeline has yet to free.
    pub retired: AtomicU64,
}

/// What samples have cost the host's threads, for as long as a budget has wanted to know.
#[derive(Default)]
pub struct Costs {
    pub are_wanted: AtomicBool,
    pub handler_nanos: AtomicU64,
    pub allocator_nanos: AtomicU64,
    /// The ticks, and those of them that took an interrupt of their own.
    pub signals: AtomicU64,
    pub interrupts: AtomicU64,
    /// How many more allocations are to be timed by the dearer clock.
    pub doubts: AtomicU64,
}

pub struct Unsampled {
    pub thread: u32,
    /// Padded with zeros.
    pub name: [u8; 16],
    pub nanos: u64,
}

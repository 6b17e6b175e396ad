//! The seam for outputs that need time order, which a profile does not keep.

use super::{Blocks, Estimate, Graph, ThreadKey, Urgency, VmKey};
use crate::event::{StackId, VmId, VmState};

/// Sees the selected events while a profile is built.
///
/// Stacks have the finished profile's numbers, and times count from the start of its earliest
/// file. Processes come one after another. Within one, times are in order for a thread's samples
/// and for a VM's memory, but not across them.
pub trait Observer {
    fn sample(&mut self, _sample: CpuSample) {}

    /// These come in no order.
    fn wait(&mut self, _wait: WaitSample) {}

    fn allocation(&mut self, _allocation: Allocation) {}

    /// Once for each `allocation`, but for the blocks that are live at the end.
    fn end(&mut self, _end: End) {}

    /// The Lua heap's size as the collector counts it, whichever frames are selected. For another
    /// heap it is that of the selected blocks, and the VM is 0.
    fn heap(&mut self, _nanos: u64, _vm: VmKey, _bytes: u64) {}

    fn resident(&mut self, _nanos: u64, _process: usize, _bytes: u64) {}

    /// All of a snapshot's VM, whichever paths are selected.
    fn objects(&mut self, _vm: VmKey, _graph: Graph) {}

    /// A collection has completed.
    fn collection(&mut self, _nanos: u64, _vm: VmKey) {}
}

/// Borrowed or owned.
pub(super) type HeldObserver<'a> = Box<dyn std::ops::DerefMut<Target = dyn Observer + 'a> + 'a>;

#[derive(Clone, Copy, Debug)]
pub struct CpuSample {
    pub nanos: u64,
    /// An index into `Recording::processes`.
    pub process: usize,
    pub thread: u32,
    pub vm: Option<VmId>,
    pub state: VmState,
    pub stack: StackId,
    pub cpu_nanos: u64,
}

/// The part of a wait that lies in the selected time.
#[derive(Clone, Copy, Debug)]
pub struct WaitSample {
    pub start_nanos: u64,
    pub nanos: u64,
    /// How many waits it stands for.
    pub weight: u32,
    /// Their microseconds.
    pub total: Estimate,
    pub thread: ThreadKey,
    pub vm: VmId,
    pub stack: StackId,
    pub urgency: Urgency,
}

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub nanos: u64,
    pub vm: VmKey,
    pub stack: StackId,
    pub weight: Blocks,
    /// Made before the selected time, or in a file that is not read: live, but not allocated here.
    pub inherited: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct End {
    pub nanos: u64,
    pub vm: VmKey,
    /// These three are those of the block's `Allocation`.
    pub stack: StackId,
    pub weight: Blocks,
    pub born_nanos: u64,
}

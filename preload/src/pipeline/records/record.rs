//! What a source has seen, once its stack has a number.

use ljprof_core::event::{Block, HeapKind, StackId, Timer, VmId, VmState};
use ljprof_core::latency::{PauseCause, StallKind, WaitKind};
use ljprof_core::luajit::heap::GcState;

#[derive(Clone, Copy)]
pub enum Record {
    Cpu(CpuTick),
    /// What the host's own backtracer gave for the next tick.
    Backtrace(StackId),
    Alloc {
        stack: StackId,
        block: Block,
        is_sampled: bool,
    },
    Realloc {
        stack: StackId,
        old: Block,
        new: Block,
        sampled: Sampled,
    },
    Free {
        stack: StackId,
        block: Block,
        was_sampled: bool,
    },
    OutOfMemory {
        stack: StackId,
        size: u64,
    },
    Gc {
        time: u64,
        state: GcState,
    },
    /// The mean bytes between the samples that follow.
    Interval(u64),
    /// The ticks that follow are this thread's.
    Thread(SampledThread),
    Span(Span),
    Native(NativeBlock),
}

#[derive(Clone, Copy)]
pub struct SampledThread {
    pub id: u32,
    pub timer: Timer,
    /// Padded with zeros.
    pub name: [u8; 16],
}

#[derive(Clone, Copy)]
pub struct CpuTick {
    pub vm: Option<VmId>,
    pub state: VmState,
    pub stack: StackId,
    pub time: u64,
    pub nanos: u64,
    /// How many intervals it ends, for a subscriber that counts ticks as they come.
    pub intervals: u16,
    /// The same for all ticks within one step of the collector, or 0.
    pub step: u64,
}

/// Which halves of a reallocation are sampled.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub old: bool,
    pub new: bool,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub vm: Option<VmId>,
    pub stack: StackId,
    pub start: u64,
    pub end: u64,
    pub kind: SpanKind,
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    /// An earlier part of it may have been reported. `began` is 0 if that is not known.
    Wait {
        kind: WaitKind,
        began: u64,
        weight: u32,
        is_open: bool,
    },
    /// A task has kept its thread for long. The pipeline finds out how.
    Run {
        kind: StallKind,
        cpu_nanos: u64,
        is_open: bool,
    },
    Pause {
        cause: PauseCause,
        weight: u32,
    },
}

/// A sampled block outside the Lua heap.
#[derive(Clone, Copy)]
pub struct NativeBlock {
    pub heap: HeapKind,
    pub id: u64,
    pub size: u64,
    /// The mean bytes between samples that it was chosen at.
    pub interval: u64,
    pub time: u64,
    pub stack: StackId,
}

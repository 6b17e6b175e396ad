//! What a recording hears of. The sources serve the densest recording, and each takes its share.

use ljprof_core::event::{ChunkLoad, Event, VmId};
use ljprof_core::jit::{Counts, Settings};
use ljprof_core::luajit::trace::aborts::Setback;
use ljprof_core::snapshot::Origins;
use ljprof_core::stacks::{Renumbering, Stacks};

use super::output::Output;
use crate::pipeline::gc_cycles::GcReport;
use crate::pipeline::native_feed::NativeFree;
use crate::pipeline::records::{NativeBlock, Record, Span};

#[derive(Clone, Copy)]
pub enum NativeCall {
    Made(NativeBlock),
    Freed(NativeFree),
}

/// Called on the pipeline's thread. A recording of one VM hears of no other, but for CPU time.
#[expect(unused_variables, reason = "a subscriber passes over what it does not ask for")]
pub trait Subscriber: Send {
    /// False if the innermost frame will do for an allocation.
    fn needs_whole_stacks(&self) -> bool {
        true
    }

    /// `is_late` when the VM is older than the file.
    fn vm_opened(&mut self, output: &mut Output, vm: VmId, version: &[u8], is_late: bool) {}

    fn vm_closed(&mut self, output: &mut Output, vm: VmId) {}

    fn chunk_loaded(&mut self, output: &mut Output, load: &ChunkLoad) {}

    /// An `Event::Thread` or an `Event::Unsampled`.
    fn of_thread(&mut self, output: &mut Output, event: &Event) {}

    fn thread_ended(&mut self, thread: u32) {}

    /// `period` is that of the thread's timer.
    fn cpu(
        &mut self,
        output: &mut Output,
        thread: u32,
        period: u64,
        record: Record,
        stacks: &Stacks,
    ) {
    }

    fn span(&mut self, output: &mut Output, thread: u32, span: Span, stacks: &Stacks) {}

    /// At each turn of the pipeline.
    fn catch_up(&mut self, output: &mut Output) {}

    /// For a file that may be about to end.
    fn last_look(&mut self, output: &mut Output) {}

    fn native(&mut self, output: &mut Output, call: NativeCall, stacks: &Stacks) {}

    /// `interval` is the one that the VM samples at.
    fn memory(
        &mut self,
        output: &mut Output,
        vm: VmId,
        interval: u64,
        records: &[Record],
        stacks: &Stacks,
    ) {
    }

    fn gc(&mut self, output: &mut Output, vm: VmId, report: &GcReport) {}

    /// `is_earlier` for the totals from before the file.
    fn compiler(
        &mut self,
        output: &mut Output,
        vm: VmId,
        status: (Counts, Settings),
        is_earlier: bool,
    ) {
    }

    fn setback(
        &mut self,
        output: &mut Output,
        vm: VmId,
        setback: &Setback,
        count: u32,
        stacks: &mut Stacks,
    ) {
    }

    /// Where the blocks that it holds live were made.
    fn origins(&mut self, output: &Output, stacks: &Stacks) -> Option<Origins> {
        None
    }

    /// A new file has begun, and has heard of the VMs and threads.
    fn rotated(&mut self, output: &mut Output, stacks: &Stacks) {}

    /// For the numbers of stacks that it holds.
    fn renumber(&mut self, renumbering: &mut Renumbering) {}
}

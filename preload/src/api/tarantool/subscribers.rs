//! The events that Tarantool's formats hold. Runs on the pipeline's thread.

use ljprof_core::event::{Event, StackId, VmId, VmState};
use ljprof_core::stacks::{Renumbering, Stacks};

use crate::pipeline::recording::{Output, Subscriber};
use crate::pipeline::records::{CpuTick, Record};

/// Every call of the allocator, by its innermost frame.
pub struct Memprof;

impl Subscriber for Memprof {
    fn needs_whole_stacks(&self) -> bool {
        false
    }

    fn memory(
        &mut self,
        output: &mut Output,
        vm: VmId,
        _: u64,
        records: &[Record],
        stacks: &Stacks,
    ) {
        output.all_calls(vm, records, stacks);
    }
}

/// Its records have no weight, so a tick gives one for each interval that it has ended.
#[derive(Default)]
pub struct Sysprof {
    /// What a C caller's backtracer gave for the next tick, by the file's number.
    backtrace: Option<StackId>,
}

impl Subscriber for Sysprof {
    fn cpu(&mut self, output: &mut Output, thread: u32, _: u64, record: Record, stacks: &Stacks) {
        match record {
            Record::Backtrace(stack) => self.backtrace = Some(output.file.stack(stack, stacks)),
            Record::Cpu(CpuTick { vm, state, stack, nanos, intervals: count @ 1.., .. }) => {
                output.file.format.set_host_stack(self.backtrace.take());
                let state = if vm == output.terms.vm { state } else { VmState::Host };
                let nanos = nanos / u64::from(count);
                let sample = |stack| Event::Sample { thread, vm, state, stack, nanos };
                output.samples(count, stack, stacks, sample);
            }
            _ => {}
        }
    }

    fn renumber(&mut self, _: &mut Renumbering) {
        self.backtrace = None;
    }
}

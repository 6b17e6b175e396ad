//! Tarantool's encoders, as a recording uses them. Runs on the pipeline's thread.

use ljprof_core::event::{Event, StackId};
use ljprof_core::tarantool::{MemprofEncoder, SysprofEncoder};

use crate::pipeline::sinks::Format;

impl Format for MemprofEncoder {
    #[inline(always)]
    fn push(&mut self, event: &Event) {
        self.push(event);
    }

    fn pending(&self) -> usize {
        self.pending()
    }

    fn seal(&mut self, out: &mut Vec<u8>) {
        self.seal(out);
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        self.finish(out);
    }
}

impl Format for SysprofEncoder {
    fn push(&mut self, event: &Event) {
        self.push(event);
    }

    fn set_host_stack(&mut self, stack: Option<StackId>) {
        self.set_host_stack(stack);
    }

    fn pending(&self) -> usize {
        self.pending()
    }

    fn seal(&mut self, out: &mut Vec<u8>) {
        self.seal(out);
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        self.finish(out);
    }
}

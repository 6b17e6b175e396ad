//! Encoders, as a recording uses them. Runs on the pipeline's thread.

use std::mem::ManuallyDrop;

use ljprof_core::event::{Event, Meta, StackId, VmId};
use ljprof_core::format::Encoder;

use crate::pipeline::records::Record;

/// Makes the encoder of each file.
pub type MakeFormat = Box<dyn Fn(&Meta) -> Box<dyn Format> + Send>;

/// Turns events into the bytes of a file.
pub trait Format: Send {
    fn push(&mut self, event: &Event);
    /// Pushes the allocator's calls among `records`, with their stacks' entries in `numbers`.
    fn push_calls(&mut self, vm: VmId, records: &[Record], numbers: &[u32]) {
        let number = |stack: StackId| StackId(numbers.get(stack.0 as usize).copied().unwrap_or(0));
        // These events own nothing, and a call to drop one would keep it out of registers.
        let plain = ManuallyDrop::new;
        for &record in records {
            match record {
                Record::Alloc { stack, block, .. } => {
                    self.push(&plain(Event::Alloc { vm, stack: number(stack), block }));
                }
                Record::Realloc { stack, old, new, .. } => {
                    self.push(&plain(Event::Realloc { vm, stack: number(stack), old, new }));
                }
                Record::Free { stack, block, .. } => {
                    self.push(&plain(Event::Free { vm, stack: number(stack), block }));
                }
                _ => {}
            }
        }
    }
    /// The native frames of the samples that follow, in place of those in their own stacks.
    fn set_host_stack(&mut self, _: Option<StackId>) {}
    /// The bytes that `seal` would take in.
    fn pending(&self) -> usize;
    fn seal(&mut self, out: &mut Vec<u8>);
    /// The last `seal` of a file.
    fn finish(&mut self, out: &mut Vec<u8>) {
        self.seal(out);
    }
}

impl Format for Encoder {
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
}

//! What the JIT compiler has done, and given up.

use super::ProfileBuilder;
use crate::analysis::{TraceAbort, TraceBarrier};
use crate::event::Event;

impl ProfileBuilder<'_> {
    pub(super) fn push_jit(&mut self, event: &Event) {
        match *event {
            Event::TraceAborted { vm, start, stack, ref reason, count } => {
                self.reading.text_bytes += reason.len();
                let (start, slot) = (self.tree.slot(start).stack, *self.tree.slot(stack));
                if self.is_selected(Some(vm)) && slot.has_selected_frames() {
                    let abort = TraceAbort { start, stack: slot.stack, reason: reason.clone() };
                    self.aborts.add(vm, abort, count);
                }
            }
            Event::Barrier { vm, barrier, start, stack, count } => {
                let (start, slot) = (self.tree.slot(start).stack, *self.tree.slot(stack));
                // It still holds in the selected time, if it is from before.
                if self.selection.has_vm(Some(vm)) && self.reading.clock < self.times.end {
                    self.barriers.add(
                        vm,
                        TraceBarrier { barrier, start, stack: slot.stack },
                        count,
                    );
                }
            }
            Event::Compiler { vm, is_earlier, ref status }
                if self.selection.has_vm(Some(vm)) && self.reading.clock < self.times.end =>
            {
                let is_selected = self.reading.clock >= self.times.start;
                let compiler = self.vm(vm).compiler.get_or_insert_default();
                compiler.update(**status, is_selected, is_earlier);
            }
            _ => {}
        }
    }
}

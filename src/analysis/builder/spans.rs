//! Waits, stalls and pauses.

use super::{ProfileBuilder, SEAM_NANOS};
use crate::analysis::waits::Piece;
use crate::analysis::{StallAt, ThreadKey};
use crate::event::Event;

impl ProfileBuilder<'_> {
    pub(super) fn push_span(&mut self, event: &Event) {
        self.reading.clock_is_taken = true;
        let (end_nanos, process) = (self.reading.clock, self.reading.file.process);
        let (vm, stack, nanos) = match *event {
            Event::Wait { vm, stack, wait, .. } => (Some(vm), stack, wait.nanos),
            Event::Stall { vm, stack, stall, .. } => (vm, stack, stall.nanos),
            Event::Pause { vm, stack, pause } => (Some(vm), stack, pause.nanos),
            _ => return,
        };
        let (slot, start_nanos) = (*self.tree.slot(stack), end_nanos.saturating_sub(nanos));
        let overlaps = end_nanos > self.times.start && start_nanos < self.times.end;
        if !(overlaps && slot.is_selected() && self.selection.has_vm(vm)) {
            return;
        }
        let (latency, stack) = (&mut self.profile.latency, slot.stack);
        match *event {
            Event::Wait { thread: id, vm, wait, .. } => {
                let piece = Piece { thread: ThreadKey { process, id }, vm, slot, end_nanos, wait };
                let file_nanos = self.reading.file.duration_nanos;
                self.vm(vm);
                let (waits, mut books) = self.books();
                waits.add(piece, file_nanos, &mut books);
            }
            Event::Stall { thread: id, stall, .. } => {
                let labels = self.tree.labelling.sets[slot.labels as usize].clone();
                let thread = ThreadKey { process, id };
                latency
                    .add_stall(StallAt { start_nanos, thread, stack, labels, stall }, SEAM_NANOS);
            }
            Event::Pause { pause, .. } => {
                latency.pauses.entry((pause.cause, stack)).or_default().add(nanos, pause.weight);
            }
            _ => {}
        }
    }
}

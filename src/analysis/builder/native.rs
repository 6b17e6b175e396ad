//! The memory outside the Lua heap.
//!
//! It has no collector whose cycles could show growth, so stock is taken of it now and then.

use super::ProfileBuilder;
use crate::analysis::Sizes;
use crate::analysis::heap::Sampled;
use crate::analysis::heaps::NO_VM;
use crate::event::{Block, Event};

/// Stock is taken more often at first, so that a short recording shows a trend too.
const STOCK_GAP_NANOS: [u64; 2] = [1_000_000, 100_000_000];
const STOCKS_PER_AGE: u64 = 16;

/// Spaced as a `BlockMap` expects of neighbours.
fn address(id: u64) -> u64 {
    id.rotate_left(5)
}

impl ProfileBuilder<'_> {
    /// As `push`, where the Lua heap is not the one selected.
    pub(super) fn push_for_native_heap(&mut self, event: &Event) {
        match *event {
            Event::NativeBlock { heap, id, size, stack, doublings, is_carried }
                if heap == self.selection.heap =>
            {
                let Some(place) = self.native_place() else { return };
                let (heap, scope) = (&mut self.heaps.open[place], &mut self.heaps.scope);
                let sampled = Sampled { block: Block { address: address(id), size }, doublings };
                let file = &mut self.reading.file;
                file.spending.iter_mut().for_each(|it| it.note_block(&file.meta, size, doublings));
                if is_carried {
                    return heap.carry(self.tree.slot(stack), sampled, true, scope);
                }
                heap.allocate(self.tree.slot(stack), sampled, scope);
                self.count_native_event(place);
            }
            Event::NativeFree { heap, id } if heap == self.selection.heap => {
                let Some(place) = self.native_place() else { return };
                self.heaps.open[place].free(address(id), &mut self.heaps.scope);
                self.count_native_event(place);
            }
            Event::Heap { vm, bytes } if self.is_selected(Some(vm)) => {
                Sizes::note(&mut self.vm(vm).heap, bytes)
            }
            Event::Alloc { .. }
            | Event::Free { .. }
            | Event::Realloc { .. }
            | Event::Carried { .. }
            | Event::BudgetedBlock { .. }
            | Event::OutOfMemory { .. }
            | Event::Marked { .. }
            | Event::Swept { .. }
            | Event::Heap { .. } => {}
            _ => self.push_other(event),
        }
    }

    /// `None` once the selected time is over.
    fn native_place(&mut self) -> Option<usize> {
        let place = self.open(NO_VM);
        let nanos = self.heaps.open[place].nanos.max(self.reading.clock);
        if nanos >= self.times.start {
            self.heaps.begin(self.times.start);
        }
        (nanos < self.times.end).then(|| {
            self.heaps.open[place].nanos = nanos;
            place
        })
    }

    fn count_native_event(&mut self, place: usize) {
        let (heap, scope) = (&mut self.heaps.open[place], &mut self.heaps.scope);
        self.profile.recording.memory_events += u64::from(scope.has_begun);
        let [last, first] = self.stock_nanos.get_or_insert([heap.nanos; 2]);
        let gap =
            ((heap.nanos - *first) / STOCKS_PER_AGE).clamp(STOCK_GAP_NANOS[0], STOCK_GAP_NANOS[1]);
        if heap.nanos - *last >= gap {
            *last = heap.nanos;
            heap.take_stock(scope);
        }
    }

    /// A size from before the selected time still holds as that begins.
    pub(super) fn note_resident(&mut self, bytes: u64) {
        let (nanos, process) = (self.reading.clock, self.reading.file.process);
        self.reading.clock_is_taken = true;
        let sizes = &mut self.profile.recording.processes[process].resident;
        if nanos < self.times.end {
            sizes.take_if(|_| nanos <= self.times.start);
            Sizes::note(sizes, bytes);
            self.heaps
                .scope
                .observer
                .iter_mut()
                .for_each(|it| it.resident(nanos.max(self.times.start), process, bytes));
        }
    }
}

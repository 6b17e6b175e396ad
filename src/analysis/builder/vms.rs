//! Finds each VM's heap, and keeps its time and its collections.

use super::ProfileBuilder;
use crate::analysis::{File, Sizes, Vm, VmKey};
use crate::budget;
use crate::event::{Event, Interval, VmId};

/// How long the recorder can leave a VM's events waiting, while it writes later ones of others.
const LAG_NANOS: u64 = 100_000_000;

impl ProfileBuilder<'_> {
    pub(super) fn look_at_collector(&mut self, vm: VmId, event: &Event) {
        (self.reading.clock_is_taken, self.current) = (false, None);
        let place = self.place(vm);
        self.reading.clock_is_taken = true;
        let Some(place) = place else { return };
        let (heap, scope) = (&mut self.heaps.open[place], &mut self.heaps.scope);
        heap.keeps_time = true;
        let facts = self.profile.recording.vms.entry(heap.vm).or_default();
        match *event {
            Event::Marked { .. } => heap.marked(scope),
            Event::Swept { .. } if heap.swept(scope) && scope.has_begun => {
                facts.collections += 1;
                scope.observer.iter_mut().for_each(|it| it.collection(heap.nanos, heap.vm));
            }
            Event::Heap { bytes, .. } if scope.has_begun => {
                Sizes::note(&mut facts.heap, bytes);
                scope.observer.iter_mut().for_each(|it| it.heap(heap.nanos, heap.vm, bytes));
            }
            _ => {}
        }
    }

    pub(super) fn is_selected(&self, vm: Option<VmId>) -> bool {
        self.selection.has_vm(vm) && self.times.contains(&self.reading.clock)
    }

    /// Where the VM's heap is, unless the VM is not selected or the selected time is over.
    #[inline(always)]
    pub(super) fn place(&mut self, vm: VmId) -> Option<usize> {
        match self.current {
            Some((current, place)) if current == vm => place,
            _ => {
                let place = self.selection.has_vm(Some(vm)).then(|| self.wind(vm)).flatten();
                self.current = Some((vm, place));
                place
            }
        }
    }

    /// Brings a heap's time up to date. It never steps back, so a time range cuts it cleanly.
    fn wind(&mut self, vm: VmId) -> Option<usize> {
        let place = self.open(vm);
        let heap = &mut self.heaps.open[place];
        let longest =
            self.reading.file.meta.budget.map_or(LAG_NANOS, |_| budget::LONGEST_LAG_NANOS);
        let lag = if self.reading.clock_is_taken && heap.keeps_time { longest } else { 0 };
        let nanos = heap.nanos.max(self.reading.clock.saturating_sub(lag));
        if nanos >= self.times.start {
            self.heaps.begin(self.times.start);
        }
        self.heaps.open[place].nanos = nanos;
        let is_within = nanos < self.times.end;
        if is_within {
            self.vm(vm);
        }
        is_within.then_some(place)
    }

    pub(super) fn open(&mut self, id: VmId) -> usize {
        let File { process, ref meta, .. } = self.reading.file;
        self.heaps.place(VmKey { process, id }, meta.memory.unwrap_or(Interval::All))
    }

    pub(super) fn vm(&mut self, id: VmId) -> &mut Vm {
        let process = self.reading.file.process;
        self.profile.recording.vms.entry(VmKey { process, id }).or_default()
    }
}

//! The VMs that recordings draw on.

use std::collections::BTreeMap;

use ljprof_core::event::VmId;
use ljprof_core::jit::{Counts, Settings};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::luajit::trace::aborts::Setback;
use ljprof_core::stacks::Stacks;

use crate::pipeline::aborts::History;
use crate::pipeline::bypass::Bypass;
use crate::pipeline::gc_cycles::Cycles;
use crate::pipeline::plan;
use crate::pipeline::recording::Recording;
use crate::pipeline::records::{Names, Record, RecordReader};
use crate::pipeline::source::{Demand, VmSource};
use crate::sys::{clock, log};

const HOOK_CHECK_NANOS: u64 = 250_000_000;

#[derive(Default)]
pub struct Vms {
    vms: BTreeMap<VmId, VmInput>,
    next_hook_check: u64,
}

struct VmInput {
    source: VmSource,
    records: Option<RecordReader>,
    demand: Option<Demand>,
    /// The mean bytes between samples, as of the records being read.
    interval: u64,
    cycles: Cycles,
    aborts: History,
    /// What the recordings last heard of its compiler.
    jit: Option<(Counts, Settings)>,
    bypass: Bypass,
}

fn covering(recordings: &mut [Recording], vm: VmId) -> impl Iterator<Item = &mut Recording> {
    recordings.iter_mut().filter(move |recording| recording.terms().covers(Some(vm)))
}

impl Vms {
    pub fn count(&self) -> usize {
        self.vms.len()
    }

    pub fn open(&mut self, source: VmSource, recordings: &mut [Recording]) {
        for Recording { subscriber, output, .. } in covering(recordings, source.id) {
            subscriber.vm_opened(output, source.id, &source.version, source.is_late);
        }
        let (cycles, aborts, jit, bypass) = Default::default();
        let mut vm = VmInput {
            source,
            records: None,
            demand: None,
            interval: 0,
            cycles,
            aborts,
            jit,
            bypass,
        };
        vm.serve(recordings);
        self.vms.insert(vm.source.id, vm);
    }

    pub fn connect(&mut self, vm: VmId, records: RecordReader) {
        if let Some(vm) = self.vms.get_mut(&vm) {
            vm.records = Some(records);
        }
    }

    pub fn close(
        &mut self,
        id: VmId,
        last_look: Option<GcState>,
        stacks: &mut Stacks,
        names: &mut Names,
        recordings: &mut [Recording],
    ) {
        let Some(mut vm) = self.vms.remove(&id) else { return };
        vm.drain(stacks, names, recordings);
        vm.report_jit(recordings);
        if let Some(state) = last_look {
            report_gc(&mut vm.cycles, id, clock::now(), state, recordings);
        }
        covering(recordings, id).for_each(|it| it.subscriber.vm_closed(&mut it.output, id));
    }

    pub fn note_setback(
        &mut self,
        id: VmId,
        setback: Setback,
        stacks: &mut Stacks,
        recordings: &mut [Recording],
    ) {
        let Some(vm) = self.vms.get_mut(&id) else { return };
        for Recording { subscriber, output, .. } in covering(recordings, id) {
            subscriber.setback(output, id, &setback, 1, stacks);
        }
        vm.aborts.add(setback);
    }

    pub fn introduce(&mut self, stacks: &mut Stacks, recording: &mut Recording) {
        let Recording { subscriber, output, .. } = recording;
        for (&id, vm) in &mut self.vms {
            if output.terms.covers(Some(id)) {
                subscriber.vm_opened(output, id, &vm.source.version, true);
                for (setback, count) in vm.aborts.iter() {
                    subscriber.setback(output, id, setback, count, stacks);
                }
                if let Some(status) = vm.read_jit() {
                    subscriber.compiler(output, id, status, true);
                    // The next reading is news to this file, even if it is none to the others.
                    vm.jit = vm.jit.filter(|&last| last == status);
                }
            }
        }
    }

    pub fn serve(&mut self, recordings: &[Recording]) {
        self.vms.values_mut().for_each(|vm| vm.serve(recordings));
    }

    pub fn drain(&mut self, stacks: &mut Stacks, names: &mut Names, recordings: &mut [Recording]) {
        self.vms.values_mut().for_each(|vm| vm.drain(stacks, names, recordings));
    }

    pub fn readers(&mut self) -> impl Iterator<Item = &mut RecordReader> {
        self.vms.values_mut().filter_map(|vm| vm.records.as_mut())
    }

    /// A VM that sleeps has not told of its last collection.
    pub fn look(&mut self, recordings: &mut [Recording]) {
        for (&id, vm) in &mut self.vms {
            vm.report_jit(recordings);
            if let Some(records) = &mut vm.records
                && let Some(state) = vm.source.control.gc_state()
                && records.is_empty()
            {
                report_gc(&mut vm.cycles, id, clock::now(), state, recordings);
            }
        }
    }

    /// Lest blocks that are freed behind our back pass for a leak. It reads the compilers too.
    pub fn check_hooks(&mut self, now: u64, recordings: &mut [Recording]) {
        if now < self.next_hook_check {
            return;
        }
        self.next_hook_check = now + HOOK_CHECK_NANOS;
        self.vms.values_mut().for_each(|vm| vm.report_jit(recordings));
        for (&id, vm) in self.vms.iter_mut().filter(|(_, vm)| vm.demand != Some(Demand::default()))
        {
            if let Some(state) = vm.source.control.gc_state()
                && vm.bypass.look(vm.source.control.beats(), state.bytes)
            {
                log::warn!(
                    "the host has replaced VM {}'s allocator, so its memory is no longer seen",
                    id.0
                );
                covering(recordings, id).for_each(|it| it.output.count_dropped(0, 1));
            }
        }
    }
}

/// What a VM must record; with no `vm`, what a new one must.
pub fn demand(recordings: &[Recording], vm: Option<VmId>) -> Demand {
    plan::demand(recordings.iter().map(|it| (it.terms(), &*it.subscriber)), vm)
}

impl VmInput {
    fn read_jit(&self) -> Option<(Counts, Settings)> {
        self.source.jit.as_ref()?.read()
    }

    fn report_jit(&mut self, recordings: &mut [Recording]) {
        let id = self.source.id;
        if covering(recordings, id).any(|it| it.terms().options.cpu)
            && let Some(status) = self.read_jit()
            && self.jit.replace(status) != Some(status)
        {
            covering(recordings, id)
                .for_each(|it| it.subscriber.compiler(&mut it.output, id, status, false));
        }
    }

    fn serve(&mut self, recordings: &[Recording]) {
        let demand = demand(recordings, Some(self.source.id));
        if self.demand.replace(demand) == Some(Demand::default()) {
            (self.cycles, self.bypass) = Default::default();
        }
        self.source.control.set_demand(demand);
    }

    fn drain(&mut self, stacks: &mut Stacks, names: &mut Names, recordings: &mut [Recording]) {
        let (id, Some(reader)) = (self.source.id, &mut self.records) else { return };
        if !reader.is_empty() {
            recordings.iter_mut().for_each(|recording| recording.output.saw_lua());
        }
        reader.drain(stacks, names, |records, stacks| {
            let is_news = |record: &_| matches!(record, Record::Interval(_) | Record::Gc { .. });
            for run in records.split_inclusive(is_news) {
                for Recording { subscriber, output, .. } in covering(recordings, id) {
                    subscriber.memory(output, id, self.interval, run, stacks);
                }
                match run.last() {
                    Some(&Record::Interval(bytes)) => self.interval = bytes,
                    Some(&Record::Gc { time, state }) => {
                        report_gc(&mut self.cycles, id, time, state, recordings);
                    }
                    _ => {}
                }
            }
        });
        let dropped = reader.take_dropped();
        covering(recordings, id).for_each(|it| it.output.count_dropped(0, dropped));
    }
}

fn report_gc(
    cycles: &mut Cycles,
    vm: VmId,
    time: u64,
    state: GcState,
    recordings: &mut [Recording],
) {
    let report = cycles.report(time, state);
    covering(recordings, vm).for_each(|it| it.subscriber.gc(&mut it.output, vm, &report));
}

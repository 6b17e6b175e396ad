//! The VMs and threads that recordings draw on.

use std::collections::BTreeMap;

use ljprof_core::event::{Event, VmId};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::stacks::{Renumbering, Stacks};

use super::aborts::{Aborted, History};
use super::bypass::Bypass;
use super::cycles::Cycles;
use super::recording::Recording;
use super::{VmFacts, plan};
use crate::allocator::{self, Demand};
use crate::sampler::ThreadFacts;
use crate::sampler::timer::Timers;
use crate::stream::{Natives, Reader, Record};
use crate::sys::{clock, describe};
use crate::{log, vms};

/// Past these, the stacks that nothing holds are forgotten, so that memory stays flat.
const FIRST_STACK_LIMIT: usize = 100_000;
const FIRST_FUNCTION_LIMIT: usize = 10_000;

const HOOK_CHECK_NANOS: u64 = 250_000_000;

#[derive(Default)]
pub struct Sources {
    pub stacks: Stacks,
    /// How many stacks and functions the last renumbering kept.
    kept: (usize, usize),
    natives: Natives,
    vms: BTreeMap<VmId, VmSource>,
    threads: BTreeMap<u32, ThreadSource>,
    has_warned_of_timers: bool,
    next_hook_check: u64,
}

struct VmSource {
    facts: VmFacts,
    reader: Option<Reader>,
    demand: Option<Demand>,
    /// The mean bytes between samples, as of the records being read.
    interval: u64,
    cycles: Cycles,
    aborts: History,
    bypass: Bypass,
}

struct ThreadSource {
    facts: ThreadFacts,
    timers: Option<Timers>,
}

impl Sources {
    pub fn has_vms(&self) -> bool {
        !self.vms.is_empty()
    }

    pub fn open_vm(&mut self, facts: VmFacts, recordings: &mut [Recording]) {
        let vm = VmSource {
            facts,
            reader: None,
            demand: None,
            interval: 0,
            cycles: Cycles::default(),
            aborts: History::default(),
            bypass: Bypass::default(),
        };
        recordings.iter_mut().for_each(|recording| vm.introduce(recording, vm.facts.is_inherited));
        self.vms.insert(vm.facts.id, vm);
    }

    pub fn connect_vm(&mut self, vm: VmId, reader: Reader) {
        if let Some(vm) = self.vms.get_mut(&vm) {
            vm.reader = Some(reader);
        }
    }

    pub fn close_vm(&mut self, id: VmId, last_look: Option<GcState>, recordings: &mut [Recording]) {
        self.drain(recordings);
        let Some(mut vm) = self.vms.remove(&id) else { return };
        if let Some(collector) = last_look {
            look(&mut vm.cycles, id, clock::now(), collector, recordings);
        }
        recordings.iter_mut().filter(|r| r.plan.covers(Some(id))).for_each(|r| r.close_vm(id));
    }

    pub fn abort_trace(&mut self, id: VmId, aborted: Aborted, recordings: &mut [Recording]) {
        if let Some(vm) = self.vms.get_mut(&id) {
            recordings
                .iter_mut()
                .for_each(|recording| recording.abort_trace(id, &aborted, 1, &mut self.stacks));
            vm.aborts.add(aborted);
        }
    }

    pub fn start_thread(&mut self, facts: ThreadFacts) {
        self.threads.insert(facts.id, ThreadSource { facts, timers: None });
    }

    pub fn end_thread(&mut self, id: u32, recordings: &mut [Recording]) {
        self.drain(recordings);
        self.threads.remove(&id);
        recordings.iter_mut().for_each(|recording| recording.forget_thread(id));
    }

    /// Tells a new file of everything that is older than it.
    pub fn introduce(&mut self, recording: &mut Recording) {
        for (&id, vm) in &self.vms {
            vm.introduce(recording, true);
            vm.aborts.iter().for_each(|(aborted, count)| {
                recording.abort_trace(id, aborted, count, &mut self.stacks)
            });
        }
        self.threads.values().for_each(|thread| thread.introduce(recording));
    }

    /// Sets every hook and timer to what `recordings` need.
    pub fn serve(&mut self, recordings: &mut [Recording]) {
        let plans = || recordings.iter().map(|recording| &recording.plan);
        allocator::set_first_demand(plan::demand(plans(), None));
        for (&id, vm) in &mut self.vms {
            let demand = plan::demand(plans(), Some(id));
            if vm.demand.replace(demand) == Some(Demand::default()) {
                (vm.cycles, vm.bypass) = Default::default();
            }
            allocator::set_demand(vm.facts.slot, demand);
        }
        let period = plans().filter_map(|plan| plan.period()).min();
        for thread in
            self.threads.values_mut().filter(|t| t.timers.as_ref().map(|t| t.period) != period)
        {
            thread.timers = None;
            let Some(period) = period else { continue };
            match Timers::start(thread.facts.id, period, &thread.facts.schedule) {
                Ok(timers) => thread.timers = Some(timers),
                // The thread has just ended.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                Err(error) if !std::mem::replace(&mut self.has_warned_of_timers, true) => {
                    log::warn!(
                        "CPU time is not sampled: no timer can be made ({})",
                        describe(&error)
                    );
                }
                Err(_) => {}
            }
            recordings.iter_mut().for_each(|recording| thread.introduce(recording));
        }
    }

    pub fn drain(&mut self, recordings: &mut [Recording]) {
        let Self { stacks, natives, vms, threads, .. } = self;
        for ThreadSource { facts, timers } in threads.values_mut() {
            let period = timers.as_ref().map_or(0, |timers| timers.period);
            facts.reader.drain(stacks, natives, |records, stacks| {
                for &record in records {
                    if let Record::Backtrace(stack) = record {
                        recordings.iter_mut().for_each(|r| r.backtrace(stack, stacks));
                    }
                    // With no VM open, a file is complete, and stays so.
                    if let (Record::Sample(sample), false) = (record, vms.is_empty()) {
                        recordings
                            .iter_mut()
                            .for_each(|r| r.sample(facts.id, period, sample, stacks));
                    }
                }
            });
            let dropped = facts.reader.take_dropped();
            recordings.iter_mut().for_each(|recording| recording.count_dropped(dropped, 0));
        }
        vms.values_mut().for_each(|vm| vm.drain(stacks, natives, recordings));
    }

    /// As `drain`, for a file that is about to end: a VM that sleeps has not told of its last
    /// collection.
    pub fn drain_and_visit(&mut self, recordings: &mut [Recording]) {
        self.drain(recordings);
        for (&id, vm) in &mut self.vms {
            if let Some(reader) = &mut vm.reader
                && let Some(collector) = vms::visit(vm.facts.slot, id)
                && reader.is_empty()
            {
                look(&mut vm.cycles, id, clock::now(), collector, recordings);
            }
        }
    }

    /// Lest blocks that are freed behind our back pass for a leak.
    pub fn check_hooks(&mut self, now: u64, recordings: &mut [Recording]) {
        if now < self.next_hook_check {
            return;
        }
        self.next_hook_check = now + HOOK_CHECK_NANOS;
        for (&id, vm) in self.vms.iter_mut().filter(|(_, vm)| vm.demand != Some(Demand::default()))
        {
            if let Some(collector) = vms::visit(vm.facts.slot, id)
                && vm.bypass.look(allocator::beats(vm.facts.slot), collector.bytes)
            {
                log::warn!(
                    "the host has replaced VM {}'s allocator, so its memory is no longer seen",
                    id.0
                );
                let covering = recordings.iter_mut().filter(|r| r.plan.covers(Some(id)));
                covering.for_each(|recording| recording.count_dropped(0, 1));
            }
        }
    }

    pub fn bound_stacks(&mut self, recordings: &mut [Recording]) {
        let sizes = |stacks: &Stacks| (stacks.nodes().len(), stacks.functions().len());
        let (stacks, functions) = sizes(&self.stacks);
        if stacks < FIRST_STACK_LIMIT + 2 * self.kept.0
            && functions < FIRST_FUNCTION_LIMIT + 2 * self.kept.1
        {
            return;
        }
        let mut renumbering = Renumbering::new(&self.stacks);
        let vm_readers = self.vms.values_mut().filter_map(|vm| vm.reader.as_mut());
        for reader in
            self.threads.values_mut().map(|thread| &mut thread.facts.reader).chain(vm_readers)
        {
            reader.renumber(&mut renumbering);
        }
        recordings.iter_mut().for_each(|recording| recording.renumber(&mut renumbering));
        self.stacks = renumbering.finish();
        self.kept = sizes(&self.stacks);
    }
}

impl VmSource {
    fn introduce(&self, recording: &mut Recording, late: bool) {
        if recording.plan.covers(Some(self.facts.id)) {
            recording.introduce_vm(self.facts.id, self.facts.version.clone(), late);
        }
    }

    fn drain(&mut self, stacks: &mut Stacks, natives: &mut Natives, recordings: &mut [Recording]) {
        let (id, Some(reader)) = (self.facts.id, &mut self.reader) else { return };
        if !reader.is_empty() {
            recordings.iter_mut().for_each(Recording::saw_lua);
        }
        reader.drain(stacks, natives, |records, stacks| {
            let is_news =
                |record: &_| matches!(record, Record::Interval(_) | Record::Collector { .. });
            for run in records.split_inclusive(is_news) {
                recordings.iter_mut().for_each(|r| r.memory(id, self.interval, run, stacks));
                match run.last() {
                    Some(&Record::Interval(bytes)) => self.interval = bytes,
                    Some(&Record::Collector { time, collector }) => {
                        look(&mut self.cycles, id, time, collector, recordings);
                    }
                    _ => {}
                }
            }
        });
        let dropped = reader.take_dropped();
        recordings
            .iter_mut()
            .filter(|r| r.plan.covers(Some(id)))
            .for_each(|r| r.count_dropped(0, dropped));
    }
}

fn look(
    cycles: &mut Cycles,
    vm: VmId,
    time: u64,
    collector: GcState,
    recordings: &mut [Recording],
) {
    let milestones = cycles.look(collector);
    recordings
        .iter_mut()
        .for_each(|recording| recording.heap(vm, time, collector.bytes, &milestones));
}

impl ThreadSource {
    fn introduce(&self, recording: &mut Recording) {
        if let Some(timers) = self.timers.as_ref().filter(|_| recording.plan.options.cpu) {
            recording.note(&Event::Thread {
                id: self.facts.id,
                name: self.facts.name[..].into(),
                timer: timers.kind(),
            });
        }
    }
}

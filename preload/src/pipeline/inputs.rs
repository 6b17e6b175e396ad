//! The VMs and threads that recordings draw on.

use std::collections::BTreeMap;

use ljprof_core::event::{Event, Timer, VmId};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::stacks::{Renumbering, Stacks};

use super::aborts::{Aborted, History};
use super::bypass::Bypass;
use super::gc_cycles::Cycles;
use super::plan;
use super::recording::Recording;
use super::records::{Natives, Record, RecordReader};
use super::source::{Demand, News, ThreadSource, VmSource};
use crate::sys::errno::describe;
use crate::sys::{clock, log};

/// Past these, the stacks that nothing holds are forgotten, so that memory stays flat.
const FIRST_STACK_LIMIT: usize = 100_000;
const FIRST_FUNCTION_LIMIT: usize = 10_000;

const HOOK_CHECK_NANOS: u64 = 250_000_000;

#[derive(Default)]
pub struct Inputs {
    pub stacks: Stacks,
    /// How many stacks and functions the last renumbering kept.
    kept: (usize, usize),
    natives: Natives,
    vms: BTreeMap<VmId, VmInput>,
    threads: BTreeMap<u32, ThreadInput>,
    has_warned_of_timers: bool,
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
    bypass: Bypass,
}

struct ThreadInput {
    source: ThreadSource,
    /// With their period.
    timers: Option<(Timer, u64)>,
}

fn covering(recordings: &mut [Recording], vm: VmId) -> impl Iterator<Item = &mut Recording> {
    recordings.iter_mut().filter(move |recording| recording.terms().covers(Some(vm)))
}

impl Inputs {
    pub fn has_vms(&self) -> bool {
        !self.vms.is_empty()
    }

    pub fn hear(&mut self, news: News, recordings: &mut [Recording]) {
        match news {
            News::VmOpened(source) => {
                self.open_vm(source, recordings);
                self.serve(recordings);
            }
            News::VmRecords(vm, records) => self.connect_vm(vm, records),
            News::TraceAborted(vm, aborted) => self.abort_trace(vm, *aborted, recordings),
            News::ThreadStarted(source) => {
                self.threads.insert(source.id, ThreadInput { source, timers: None });
                self.serve(recordings);
            }
            News::ThreadEnded(id) => self.end_thread(id, recordings),
        }
    }

    fn open_vm(&mut self, source: VmSource, recordings: &mut [Recording]) {
        for Recording { subscriber, output, .. } in covering(recordings, source.id) {
            subscriber.vm_opened(output, source.id, &source.version, source.is_late);
        }
        let (cycles, aborts, bypass) = Default::default();
        let vm =
            VmInput { source, records: None, demand: None, interval: 0, cycles, aborts, bypass };
        self.vms.insert(vm.source.id, vm);
    }

    fn connect_vm(&mut self, vm: VmId, records: RecordReader) {
        if let Some(vm) = self.vms.get_mut(&vm) {
            vm.records = Some(records);
        }
    }

    pub fn close_vm(&mut self, id: VmId, last_look: Option<GcState>, recordings: &mut [Recording]) {
        self.drain(recordings);
        let Some(mut vm) = self.vms.remove(&id) else { return };
        if let Some(state) = last_look {
            report_gc(&mut vm.cycles, id, clock::now(), state, recordings);
        }
        covering(recordings, id).for_each(|it| it.subscriber.vm_closed(&mut it.output, id));
    }

    fn abort_trace(&mut self, id: VmId, aborted: Aborted, recordings: &mut [Recording]) {
        let Some(vm) = self.vms.get_mut(&id) else { return };
        for Recording { subscriber, output, .. } in covering(recordings, id) {
            subscriber.trace_aborted(output, id, &aborted, 1, &mut self.stacks);
        }
        vm.aborts.add(aborted);
    }

    fn end_thread(&mut self, id: u32, recordings: &mut [Recording]) {
        self.drain(recordings);
        self.threads.remove(&id);
        recordings.iter_mut().for_each(|recording| recording.subscriber.thread_ended(id));
    }

    /// Tells a new file of everything that is older than it.
    pub fn introduce(&mut self, recording: &mut Recording) {
        let Recording { subscriber, output, .. } = recording;
        for (&id, vm) in &self.vms {
            if output.terms.covers(Some(id)) {
                subscriber.vm_opened(output, id, &vm.source.version, true);
                for (aborted, count) in vm.aborts.iter() {
                    subscriber.trace_aborted(output, id, aborted, count, &mut self.stacks);
                }
            }
        }
        self.threads.values().for_each(|thread| thread.introduce(recording));
    }

    /// Sets every hook and timer to what `recordings` need.
    pub fn serve(&mut self, recordings: &mut [Recording]) {
        for (&id, vm) in &mut self.vms {
            let demand = demand(recordings, Some(id));
            if vm.demand.replace(demand) == Some(Demand::default()) {
                (vm.cycles, vm.bypass) = Default::default();
            }
            vm.source.control.set_demand(demand);
        }
        let period = recordings.iter().filter_map(|recording| recording.terms().period()).min();
        for thread in self.threads.values_mut().filter(|thread| thread.period() != period) {
            thread.timers = None;
            thread.source.control.stop_timers();
            let Some(period) = period else { continue };
            match thread.source.control.start_timers(period) {
                Ok(timer) => thread.timers = Some((timer, period)),
                // The thread has just ended.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                Err(error) if !std::mem::replace(&mut self.has_warned_of_timers, true) => {
                    let cause = describe(&error);
                    log::warn!("CPU time is not sampled: no timer can be made ({cause})");
                }
                Err(_) => {}
            }
            recordings.iter_mut().for_each(|recording| thread.introduce(recording));
        }
    }

    pub fn drain(&mut self, recordings: &mut [Recording]) {
        let Self { stacks, natives, vms, threads, .. } = self;
        for thread in threads.values_mut() {
            let (id, period) = (thread.source.id, thread.period().unwrap_or(0));
            thread.source.records.drain(stacks, natives, |records, stacks| {
                // With no VM open, a file is complete, and stays so.
                for &record in records.iter().filter(|_| !vms.is_empty()) {
                    for Recording { subscriber, output, .. } in &mut *recordings {
                        subscriber.cpu(output, id, period, record, stacks);
                    }
                }
            });
            let dropped = thread.source.records.take_dropped();
            recordings.iter_mut().for_each(|it| it.output.count_dropped(dropped, 0));
        }
        vms.values_mut().for_each(|vm| vm.drain(stacks, natives, recordings));
    }

    /// As `drain`, for a file that is about to end: a VM that sleeps has not told of its last
    /// collection.
    pub fn drain_and_look(&mut self, recordings: &mut [Recording]) {
        self.drain(recordings);
        for (&id, vm) in &mut self.vms {
            if let Some(records) = &mut vm.records
                && let Some(state) = vm.source.control.gc_state()
                && records.is_empty()
            {
                report_gc(&mut vm.cycles, id, clock::now(), state, recordings);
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

    pub fn bound_stacks(&mut self, recordings: &mut [Recording]) {
        let sizes = |stacks: &Stacks| (stacks.nodes().len(), stacks.functions().len());
        let (stacks, functions) = sizes(&self.stacks);
        if stacks < FIRST_STACK_LIMIT + 2 * self.kept.0
            && functions < FIRST_FUNCTION_LIMIT + 2 * self.kept.1
        {
            return;
        }
        let mut renumbering = Renumbering::new(&self.stacks);
        let of_vms = self.vms.values_mut().filter_map(|vm| vm.records.as_mut());
        let of_threads = self.threads.values_mut().map(|thread| &mut thread.source.records);
        of_threads.chain(of_vms).for_each(|records| records.renumber(&mut renumbering));
        for Recording { subscriber, output, .. } in recordings {
            subscriber.renumber(&mut renumbering);
            output.file.renumber();
        }
        self.stacks = renumbering.finish();
        self.kept = sizes(&self.stacks);
    }
}

/// What a VM must record; with no `vm`, what a new one must.
pub fn demand(recordings: &[Recording], vm: Option<VmId>) -> Demand {
    plan::demand(recordings.iter().map(|it| (it.terms(), &*it.subscriber)), vm)
}

impl VmInput {
    fn drain(&mut self, stacks: &mut Stacks, natives: &mut Natives, recordings: &mut [Recording]) {
        let (id, Some(reader)) = (self.source.id, &mut self.records) else { return };
        if !reader.is_empty() {
            recordings.iter_mut().for_each(|recording| recording.output.saw_lua());
        }
        reader.drain(stacks, natives, |records, stacks| {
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

impl ThreadInput {
    fn period(&self) -> Option<u64> {
        self.timers.map(|(_, period)| period)
    }

    fn introduce(&self, Recording { subscriber, output, .. }: &mut Recording) {
        if let Some((timer, _)) = self.timers {
            let (id, name) = (self.source.id, self.source.name.clone());
            subscriber.thread_started(output, &Event::Thread { id, name, timer });
        }
    }
}

//! Folds the events of one file after another into a profile, in one pass.

mod growing;
mod jit;
mod native;
mod objects;
mod samples;
mod spans;
mod vms;

use std::ops::Range;

use crate::analysis::heap::Sampled;
use crate::analysis::heaps::{Heaps, NO_VM};
use crate::analysis::holders::Pending;
use crate::analysis::jit::Repeated;
use crate::analysis::limits::{self, Limits};
use crate::analysis::observer::Observer;
use crate::analysis::tree::Tree;
use crate::analysis::waits::{Books, WaitSums};
use crate::analysis::{
    File, Process, Profile, Refusals, Selection, Spending, ThreadKey, TraceAbort, TraceBarrier,
    Usage, Vm, VmKey,
};
use crate::event::{Arrival, Event, HeapKind, Meta, StackId, VmId};
use crate::source::{ReadError, Source};

/// The longest that it takes from one file of a recording to the next.
const SEAM_NANOS: u64 = 100_000_000;

pub struct ProfileBuilder<'a> {
    profile: Profile,
    selection: Selection<'a>,
    times: Range<u64>,
    origin_unix_nanos: u64,
    tree: Tree<'a>,
    heaps: Heaps<'a>,
    /// The VM of the last memory event, and its heap if it is selected.
    current: Option<(VmId, Option<usize>)>,
    /// The highest VM number that the process has used.
    last_vm: VmId,
    aborts: Repeated<TraceAbort>,
    barriers: Repeated<TraceBarrier>,
    waits: WaitSums,
    reading: Reading,
    /// When the last stock was taken of a heap with no collector, and when the first.
    stock_nanos: Option<[u64; 2]>,
    /// Each gets every event, for another heap.
    others: Vec<Self>,
    pub(super) limits: Limits,
}

/// What is known of the current file so far.
#[derive(Default)]
struct Reading {
    file: File,
    clock: u64,
    /// Whether `clock` is known to be the time of some other thread's event.
    clock_is_taken: bool,
    text_bytes: usize,
    /// How many events there will have been when the heaps are next measured.
    next_measuring: u64,
    cpu_nanos: u64,
    usage: Option<Usage>,
    snapshot: Pending,
    /// What is wrong with its objects, which no source looks into.
    damage: Option<ReadError>,
}

impl<'a> ProfileBuilder<'a> {
    /// Times will count from `origin_unix_nanos`.
    pub fn new(
        origin_unix_nanos: u64,
        selection: Selection<'a>,
        observer: Option<&'a mut dyn Observer>,
    ) -> Self {
        Self {
            profile: Profile::default(),
            times: selection.times(),
            origin_unix_nanos,
            tree: Tree::new(&selection),
            heaps: Heaps::new(
                observer.map(|it| Box::new(it) as _),
                selection.by_vm,
                selection.heap,
            ),
            selection,
            current: None,
            last_vm: NO_VM,
            aborts: Repeated::new(),
            barriers: Repeated::new(),
            waits: WaitSums::default(),
            reading: Reading::default(),
            stock_nanos: None,
            others: Vec::new(),
            limits: Limits::default(),
        }
    }

    /// Has it fill one of `Profile::other_heaps` in the same pass. It must not have read yet.
    pub fn add_heap(&mut self, heap: HeapKind) {
        let selection = Selection { heap, ..self.selection.clone() };
        self.others.push(Self::new(self.origin_unix_nanos, selection, None));
    }

    /// Adds as much of `source` as can be read, and gives the error that stopped it, if any.
    /// The files of one process have to come together, the earliest first.
    pub fn read(&mut self, source: &mut dyn Source) -> (&File, Option<ReadError>) {
        let mut events = Vec::new();
        let mut outcome = source.read(&mut events);
        self.begin_file(source.meta().clone(), &events);
        while !events.is_empty() {
            let within_limits = self.push_all(&events);
            events.clear();
            outcome = outcome.and(within_limits).and_then(|()| source.read(&mut events));
        }
        (self.end_file(outcome.is_ok()), outcome.err())
    }

    fn push_all(&mut self, events: &[Event]) -> Result<(), ReadError> {
        self.note_count(events);
        if self.selection.heap == HeapKind::Lua {
            events.iter().for_each(|event| self.push(event));
        } else {
            events.iter().for_each(|event| self.push_for_native_heap(event));
        }
        for other in &mut self.others {
            other.note_count(events);
            let is_of_time = |event: &&Event| {
                matches!(
                    event,
                    Event::Sample { .. }
                        | Event::Wait { .. }
                        | Event::Stall { .. }
                        | Event::Pause { .. }
                )
            };
            events
                .iter()
                .filter(|it| !is_of_time(it))
                .for_each(|event| other.push_for_native_heap(event));
        }
        self.check_limits().and_then(|()| self.others.iter_mut().try_for_each(Self::check_limits))
    }

    fn note_count(&mut self, events: &[Event]) {
        self.reading.file.complete = matches!(events.last(), Some(Event::Complete));
        self.reading.file.events += events.len() as u64;
    }

    pub fn finish(mut self) -> Profile {
        self.end_process();
        let recording = &mut self.profile.recording;
        recording.heap = self.selection.heap;
        recording.summarize_files(self.origin_unix_nanos, self.times);
        // The kernel's account cannot be split by time, VM or stack.
        recording.usage = recording.usage.filter(|_| self.selection.is_everything());
        let weights =
            self.heaps.scope.by_labels.into_iter().chain(std::iter::repeat(Default::default()));
        let by_labels = self.tree.labelling.sets.into_iter().zip(weights);
        self.profile.latency.stalls.sort_by_key(|stall| stall.start_nanos);
        Profile {
            stacks: self.tree.stacks,
            by_labels: by_labels.collect(),
            other_heaps: self.others.into_iter().map(Self::finish).collect(),
            ..self.profile
        }
    }

    fn check_limits(&mut self) -> Result<(), ReadError> {
        self.reading.damage.take().map_or(Ok(()), Err)?;
        let within = |count: usize, limit: usize, name| {
            if count > limit { Err(ReadError::TooLarge(name)) } else { Ok(()) }
        };
        let Profile { recording, trace_aborts, trace_barriers, latency, .. } = &self.profile;
        let reading = &mut self.reading;
        let aborts =
            trace_aborts.len() + self.aborts.len() + trace_barriers.len() + self.barriers.len();
        let facts = recording.vms.len() + recording.threads.len() + aborts;
        let facts = facts + recording.loads.len() + latency.len() + self.tree.labelling.sets.len();
        within(facts, self.limits.facts, limits::FACTS)?;
        within(self.tree.stacks.functions().len(), self.limits.functions, limits::FUNCTIONS)?;
        within(self.tree.stacks_in_file(), self.limits.stacks, limits::STACKS)?;
        within(reading.text_bytes, self.limits.text_bytes, limits::TEXT_BYTES)?;
        if reading.file.events < reading.next_measuring {
            return Ok(());
        }
        // It visits every open VM, so with many of them it has to be rare.
        reading.next_measuring = reading.file.events + self.heaps.open.len() as u64 / 4;
        within(self.heaps.bytes(), self.limits.heap_bytes, limits::HEAP_BYTES)
    }

    fn begin_file(&mut self, mut meta: Meta, first_events: &[Event]) {
        self.others.iter_mut().for_each(|other| other.begin_file(meta.clone(), first_events));
        self.tree.whole_stacks = self.limits.whole_stacks;
        self.profile.recording.heaps.extend(meta.memory.map(|_| HeapKind::Lua));
        if self.selection.heap != HeapKind::Lua {
            meta.memory = meta.native;
        }
        // A process id can be used again, and in a container it always is.
        let is_reborn = first_events.iter().any(
            |event| matches!(*event, Event::VmStarted { vm, late: false, .. } if vm <= self.last_vm),
        );
        let last = self.profile.recording.files.last();
        if !is_reborn && last.is_some_and(|last| last.may_go_on_in(&meta)) {
            let start_nanos = meta.started_unix_nanos.saturating_sub(self.origin_unix_nanos);
            let adjoins =
                last.is_some_and(|last| start_nanos < last.end_nanos().saturating_add(SEAM_NANOS));
            match adjoins && meta.waits && start_nanos < self.times.end {
                true => self.waits.continue_process(),
                false => self.waits.count_open(&mut self.profile),
            }
            if let Some(interval) = meta.memory {
                self.heaps.next_file(interval);
            }
        } else {
            self.end_process();
            let process = Process { meta: meta.clone(), peak_nanos: None, resident: None };
            self.profile.recording.processes.push(process);
        }
        let start_nanos = meta.started_unix_nanos.saturating_sub(self.origin_unix_nanos);
        let process = self.profile.recording.processes.len() - 1;
        let spending = meta.budget.map(Spending::new);
        let file = File { meta, process, start_nanos, spending, ..File::default() };
        self.reading = Reading { file, clock: start_nanos, ..Reading::default() };
        self.current = None;
        self.tree.renumber();
    }

    fn end_file(&mut self, is_read_whole: bool) -> &File {
        self.others.iter_mut().for_each(|other| _ = other.end_file(is_read_whole));
        self.reading.file.complete &= is_read_whole;
        let Reading { file, cpu_nanos, mut usage, .. } = std::mem::take(&mut self.reading);
        let (waits, mut books) = self.books();
        waits.end_file(file.duration_nanos, &mut books);
        if !file.complete {
            self.heaps.keep_earlier();
        }
        self.heaps.settle();
        if file.end_nanos() >= self.times.start {
            self.heaps.begin(self.times.start);
        }
        self.aborts.end_file();
        self.barriers.end_file();
        if let Some(usage) = usage.as_mut().filter(|_| file.complete) {
            // The final reading covers every sample, also those written after it.
            usage.sampled_nanos = cpu_nanos;
        }
        let recording = &mut self.profile.recording;
        if let Some(usage) = usage.filter(|_| file.meta.cpu_hz.is_some()) {
            *recording.usage.get_or_insert_default() += usage;
        }
        recording.files.push(file);
        &recording.files[recording.files.len() - 1]
    }

    fn end_process(&mut self) {
        self.heaps.end_process(&mut self.profile);
        self.waits.end_process(&mut self.profile, self.selection.by_vm);
        (self.last_vm, self.stock_nanos) = (NO_VM, None);
        self.aborts.end_process(&mut self.profile.trace_aborts);
        self.barriers.end_process(&mut self.profile.trace_barriers);
    }

    #[inline(always)]
    fn push(&mut self, event: &Event) {
        let (Event::Alloc { vm, .. } | Event::Free { vm, .. } | Event::Realloc { vm, .. }) = *event
        else {
            return self.push_other(event);
        };
        let Some(place) = self.place(vm) else { return };
        let (heap, scope) = (&mut self.heaps.open[place], &mut self.heaps.scope);
        if let Event::Free { block, .. } | Event::Realloc { old: block, .. } = *event {
            heap.free(block.address, scope);
        }
        if let Event::Alloc { stack, block, .. } | Event::Realloc { stack, new: block, .. } = *event
        {
            heap.allocate(self.tree.slot(stack), Sampled { block, doublings: 0 }, scope);
        }
        self.profile.recording.memory_events += u64::from(scope.has_begun);
    }

    fn push_other(&mut self, event: &Event) {
        let recording = &mut self.profile.recording;
        let process = self.reading.file.process;
        match *event {
            Event::Alloc { .. } | Event::Free { .. } | Event::Realloc { .. } | Event::Complete => {}
            Event::Function(ref function) => {
                self.reading.text_bytes += function.text_bytes();
                self.tree.define_function(function);
            }
            Event::Stack { parent, frame } => self.tree.define_stack(parent, frame),
            Event::Renumber => self.tree.renumber(),
            Event::Clock { nanos } => {
                let file = &mut self.reading.file;
                file.duration_nanos = file.duration_nanos.max(nanos);
                self.reading.clock = file.start_nanos.saturating_add(nanos).min(u64::MAX - 1);
                (self.reading.clock_is_taken, self.current) = (false, None);
            }
            Event::Thread { id, ref name, timer } => {
                self.reading.text_bytes += name.len();
                let thread = recording.threads.entry(ThreadKey { process, id }).or_default();
                (thread.name, thread.timer) = (name.clone(), Some(timer));
            }
            Event::Unsampled { thread: id, ref name, nanos } => {
                self.reading.text_bytes += name.len();
                let thread = recording.threads.entry(ThreadKey { process, id }).or_default();
                thread.name = name.clone();
                thread.unsampled_nanos = thread.unsampled_nanos.saturating_add(nanos);
            }
            Event::VmStarted { vm: id, ref version, late } => {
                self.reading.text_bytes += version.len();
                self.last_vm = self.last_vm.max(id);
                if self.selection.has_vm(Some(id)) && self.reading.clock < self.times.end {
                    // To each later file of a recording, the VM is older.
                    let new = || Vm { late, ..Vm::default() };
                    let vm = recording.vms.entry(VmKey { process, id }).or_insert_with(new);
                    vm.version = version.clone();
                }
            }
            Event::Continued { vm: id } => {
                if let Some(vm) = recording.vms.get_mut(&VmKey { process, id }) {
                    vm.continued |= std::mem::take(&mut vm.late);
                }
            }
            Event::ChunkLoaded(ref load) => {
                self.reading.text_bytes += load.chunk.len() + load.directory.len();
                self.reading.file.has_loads = true;
                recording.loads.insert(load.clone());
            }
            Event::VmClosed { vm } => {
                if self.place(vm).is_some() {
                    self.vm(vm).closed = true;
                    self.heaps.close(vm, &mut self.profile);
                    self.current = None;
                }
            }
            Event::Sample { thread, vm, state, stack, nanos } => {
                self.reading.clock_is_taken = true;
                self.reading.cpu_nanos = self.reading.cpu_nanos.saturating_add(nanos);
                self.sample(ThreadKey { process, id: thread }, vm, state, stack, nanos);
            }
            Event::Carried { vm, stack, block, retained } => {
                let arrival = if retained { Arrival::Retained } else { Arrival::Carried };
                self.arrive(vm, stack, Sampled { block, doublings: 0 }, arrival);
            }
            Event::BudgetedBlock { vm, stack, block, doublings, arrival } => {
                let File { meta, spending, .. } = &mut self.reading.file;
                spending.iter_mut().for_each(|it| it.note_block(meta, block.size, doublings));
                self.arrive(vm, stack, Sampled { block, doublings }, arrival);
            }
            Event::Spending { rates, cost } => {
                let File { meta, spending, .. } = &mut self.reading.file;
                spending.iter_mut().for_each(|spending| spending.note(meta, rates, cost));
            }
            Event::OutOfMemory { vm, stack, size } => {
                let slot = *self.tree.slot(stack);
                if self.place(vm).is_some() && self.heaps.scope.has_begun && slot.is_selected() {
                    let refusals = &mut self.profile.recording.refusals;
                    let count = refusals.map_or(0, |refusals| refusals.count) + 1;
                    *refusals = Some(Refusals { count, last_size: size, last_stack: slot.stack });
                }
            }
            Event::Marked { vm } | Event::Swept { vm } | Event::Heap { vm, .. } => {
                self.look_at_collector(vm, event);
            }
            Event::TraceAborted { .. } | Event::Barrier { .. } | Event::Compiler { .. } => {
                self.push_jit(event)
            }
            Event::Wait { .. } | Event::Stall { .. } | Event::Pause { .. } => self.push_span(event),
            Event::Snapshot(ref part) if self.reading.damage.is_none() => {
                self.reading.damage = self.push_objects(part).err()
            }
            Event::Snapshot(_) => {}
            Event::HeapWatched(heap) => _ = recording.heaps.insert(heap),
            Event::NativeBlock { .. } | Event::NativeFree { .. } => {
                self.reading.clock_is_taken = true
            }
            Event::Resident { bytes } => self.note_resident(bytes),
            Event::LoopWatched => self.profile.latency.is_loop_watched = true,
            Event::Gap(ref text) => {
                self.reading.text_bytes += text.len();
                self.profile.latency.gaps.insert(text.clone());
            }
            Event::Dropped { samples, memory_events } => {
                recording.dropped_samples = recording.dropped_samples.saturating_add(samples);
                recording.dropped_memory_events =
                    recording.dropped_memory_events.saturating_add(memory_events);
            }
            Event::Usage { process_nanos, profiler_nanos } => {
                let sampled_nanos = self.reading.cpu_nanos;
                self.reading.usage = Some(Usage { process_nanos, profiler_nanos, sampled_nanos });
                self.reading.clock_is_taken = true;
            }
        }
    }

    fn books(&mut self) -> (&mut WaitSums, Books<'a, '_>) {
        let Self { waits, profile, tree, heaps, times, .. } = self;
        (waits, Books { profile, tree, heaps, times: times.clone() })
    }

    fn arrive(&mut self, vm: VmId, stack: StackId, sampled: Sampled, arrival: Arrival) {
        let Some(place) = self.place(vm) else { return };
        let (heap, scope) = (&mut self.heaps.open[place], &mut self.heaps.scope);
        if arrival == Arrival::Allocated {
            heap.allocate(self.tree.slot(stack), sampled, scope);
            self.profile.recording.memory_events += u64::from(scope.has_begun);
        } else {
            heap.carry(self.tree.slot(stack), sampled, arrival == Arrival::Retained, scope);
        }
    }
}

impl Profile {
    /// Reads as much of `source` as can be read, and gives the error that stopped it, if any.
    pub fn read(source: &mut dyn Source) -> (Self, Option<ReadError>) {
        let mut builder =
            ProfileBuilder::new(source.meta().started_unix_nanos, Selection::default(), None);
        let error = builder.read(source).1;
        (builder.finish(), error)
    }
}

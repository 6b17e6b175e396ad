//! The Firefox Profiler's processed format: processes, threads and time order.

mod markers;
mod timeline;

pub use timeline::Timeline;

use ljprof_core::event::Function;
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use fxprof_processed_profile as fx;
use ljprof_core::analysis::observer::CpuSample;
use ljprof_core::analysis::{Recording, ThreadKey, VmKey};
use ljprof_core::event::{Role, StackId};
use rustc_hash::FxHashMap;

use super::category::Category;
use crate::facts::{cpu_period_nanos, describe_heap, describe_stall};
use crate::text::{base_name, label_list, plain};
use crate::view::{Label, Placed, Rounding, Traces, Tree, View};
use markers::{Collection, Span};
use timeline::Cohort;

const MILLISECOND: u64 = 1_000_000;

pub fn write(out: &mut dyn Write, view: &View, timeline: Timeline) -> Result<()> {
    let mut builder = FirefoxBuilder::new(view);
    builder.add_samples(timeline.samples);
    builder.add_allocations(timeline.cohorts);
    builder.add_sizes(
        [describe_heap(builder.recording.heap), "The size of the heap"],
        &timeline.heap_sizes,
    );
    builder.add_sizes(["Resident", "The resident size of the process"], &timeline.resident_sizes);
    for (vm, nanos) in timeline.collections {
        let marker = Collection { vm: vm.id.0, category: builder.category(Category::Collector) };
        let timing = fx::MarkerTiming::Instant(builder.time(nanos));
        builder.out.add_marker(builder.processes[vm.process].1, timing, marker);
    }
    let stacks = &view.profile.stacks;
    for wait in timeline.waits {
        let root = stacks.frames(wait.stack).last().map(|frame| stacks.function(frame.function));
        let mut detail = if let Some(Function::Labels(labels)) = root {
            label_list(&**labels)
        } else {
            String::new()
        };
        detail.extend((wait.weight > 1).then(|| format!(" (a sample of {})", wait.weight)));
        builder.add_span(
            ["Wait", &detail],
            wait.thread,
            wait.start_nanos..wait.start_nanos.saturating_add(wait.nanos),
            wait.stack,
        );
    }
    for at in &view.profile.latency.stalls {
        let detail = format!("{}: {}", describe_stall(at.stall.kind), label_list(&*at.labels));
        builder.add_span(
            ["Stall", &detail],
            at.thread,
            at.start_nanos..at.start_nanos.saturating_add(at.stall.nanos),
            at.stack,
        );
    }
    super::json::write_json(out, &builder.out)
}

struct FirefoxBuilder<'a> {
    recording: &'a Recording,
    out: fx::Profile,
    categories: [fx::CategoryHandle; Category::ALL.len()],
    /// Each with its first thread, on which the format keeps all that belongs to no thread.
    processes: Vec<(fx::ProcessHandle, fx::ThreadHandle)>,
    threads: FxHashMap<ThreadKey, fx::ThreadHandle>,
    tree: Tree<(Label, Category)>,
    placed: Placed,
    /// Each thread has a table of its own.
    stacks: FxHashMap<(fx::ThreadHandle, usize), fx::StackHandle>,
}

impl<'a> FirefoxBuilder<'a> {
    fn new(view: &View<'a>) -> Self {
        let (tree, placed) = view.tree_by(Traces::Hidden, |label, frame| {
            let is_compiled = frame.is_some_and(|frame| frame.role == Role::Compiled);
            let category = if is_compiled { Category::Compiled } else { Category::of(&label) };
            (label, category)
        });
        let (recording, meta) = (&view.profile.recording, &view.profile.recording.meta);
        let start_millis = meta.started_unix_nanos as f64 / MILLISECOND as f64;
        let mut out = fx::Profile::new(
            &plain(base_name(&meta.executable)),
            fx::ReferenceTimestamp::from_millis_since_unix_epoch(start_millis),
            fx::SamplingInterval::from_nanos(cpu_period_nanos(meta)),
        );
        out.set_symbolicated(true);
        let categories = Category::ALL.map(|category| match colour(category) {
            Some(colour) => out.add_category(category.name(), colour),
            None => fx::CategoryHandle::OTHER,
        });
        let (processes, threads, stacks) = Default::default();
        let mut builder =
            Self { recording, out, categories, processes, threads, tree, placed, stacks };
        (0..recording.processes.len()).for_each(|process| builder.add_process(process));
        builder
    }

    fn add_process(&mut self, process: usize) {
        let (recording, meta) = (self.recording, &self.recording.processes[process].meta);
        let first = recording.files.partition_point(|file| file.process < process);
        let files = recording.files[first..].iter().take_while(|file| file.process == process);
        let end = self.time(files.map(|file| file.end_nanos()).max().unwrap_or(0));
        let start = self.time(recording.files[first].start_nanos);
        let name = plain(base_name(&meta.executable));
        let handle = self.out.add_process(&name, meta.pid, start);
        self.out.set_process_end_time(handle, end);

        let key = |id| ThreadKey { process, id };
        let mut threads: Vec<_> = (recording.threads.range(key(0)..=key(u32::MAX)))
            .map(|(key, thread)| (key.id, plain(&thread.name)))
            .collect();
        threads.sort_by_key(|&(id, _)| id != meta.pid);
        if threads.is_empty() {
            threads.push((meta.pid, name));
        }
        for (index, (id, name)) in threads.into_iter().enumerate() {
            let thread = self.out.add_thread(handle, id, start, index == 0);
            if !name.is_empty() {
                self.out.set_thread_name(thread, &name);
            }
            self.out.set_thread_end_time(thread, end);
            self.threads.insert(key(id), thread);
            self.processes.extend((index == 0).then_some((handle, thread)));
        }
    }

    /// A weight is a whole number: of milliseconds, or of periods when those are shorter.
    fn add_samples(&mut self, mut samples: Vec<CpuSample>) {
        let period = cpu_period_nanos(&self.recording.meta);
        let key = |sample: &CpuSample| ThreadKey { process: sample.process, id: sample.thread };
        samples.sort_by_key(|sample| (key(sample), sample.nanos));
        let mut rounding = Rounding::default();
        for samples in samples.chunk_by(|one, other| key(one) == key(other)) {
            let thread = self.threads[&key(&samples[0])];
            if period >= MILLISECOND {
                self.out.set_thread_samples_weight_type(thread, fx::WeightType::TracingMs);
            }
            for (index, sample) in samples.iter().enumerate() {
                let weight =
                    rounding.whole(sample.cpu_nanos as f64 / period.min(MILLISECOND) as f64);
                let (time, stack) = (self.time(sample.nanos), self.stack(thread, sample.stack));
                let cpu = fx::CpuDelta::from_nanos(sample.cpu_nanos);
                self.out.add_sample(
                    thread,
                    time,
                    stack,
                    cpu,
                    weight.try_into().unwrap_or(i32::MAX),
                );
                // A stack is drawn until the next sample, and a sleeping thread has none.
                let end = sample.nanos.saturating_add(sample.cpu_nanos);
                let resumes = |next: &CpuSample| next.nanos.saturating_sub(next.cpu_nanos);
                if samples.get(index + 1).is_some_and(|next| resumes(next) > end) {
                    self.out.add_sample(thread, self.time(end), None, fx::CpuDelta::ZERO, 0);
                }
            }
        }
    }

    /// The Profiler pairs an allocation with its free by address, so each cohort gets its own.
    fn add_allocations(&mut self, cohorts: FxHashMap<Cohort, f64>) {
        let mut events = Vec::new();
        for (address, (cohort, bytes)) in (1..).zip(BTreeMap::from_iter(cohorts)) {
            let (Cohort { process, stack, .. }, bytes) = (cohort, bytes.round() as i64);
            events.push((cohort.born_nanos, address, process, stack, bytes));
            events.extend(cohort.freed_nanos.map(|nanos| (nanos, address, process, stack, -bytes)));
        }
        events.sort_by_key(|&(nanos, ..)| nanos);
        for (nanos, address, process, stack, bytes) in events {
            let thread = self.processes[process].1;
            let (time, stack) = (self.time(nanos), self.stack(thread, stack));
            self.out.add_allocation_sample(thread, time, stack, address, bytes);
        }
    }

    fn add_span(&mut self, texts: [&str; 2], thread: ThreadKey, nanos: Range<u64>, stack: StackId) {
        let thread = self.threads.get(&thread).copied().unwrap_or(self.processes[thread.process].1);
        let [name, detail] = texts.map(|text| self.out.intern_string(text));
        let timing = fx::MarkerTiming::Interval(self.time(nanos.start), self.time(nanos.end));
        let (marker, stack) =
            (self.out.add_marker(thread, timing, Span { name, detail }), self.stack(thread, stack));
        self.out.set_marker_stack(thread, marker, stack);
    }

    /// One counter for each process, over the VMs that are open.
    fn add_sizes(&mut self, [name, meaning]: [&str; 2], sizes: &[(VmKey, u64, u64)]) {
        let (mut counters, mut latest) = (FxHashMap::default(), BTreeMap::new());
        for &(vm, nanos, bytes) in sizes {
            let time = self.time(nanos);
            let counter = *counters.entry(vm.process).or_insert_with(|| {
                let counter =
                    self.out.add_counter(self.processes[vm.process].0, name, "Memory", meaning);
                // The Profiler measures a counter from its lowest point.
                self.out.add_counter_sample(counter, time, 0.0, 0);
                counter
            });
            let before = latest.insert(vm, (time, bytes)).map_or(0, |(_, bytes)| bytes);
            self.out.add_counter_sample(counter, time, bytes as f64 - before as f64, 0);
        }
        for (vm, (time, bytes)) in latest {
            if self.recording.vms.get(&vm).is_some_and(|vm| vm.closed) {
                self.out.add_counter_sample(counters[&vm.process], time, -(bytes as f64), 0);
            }
        }
    }

    fn stack(&mut self, thread: fx::ThreadHandle, stack: StackId) -> Option<fx::StackHandle> {
        let (mut missing, mut known) = (Vec::new(), None);
        for node in self.tree.ancestry(self.placed.node(stack)) {
            known = self.stacks.get(&(thread, node)).copied();
            if known.is_some() {
                break;
            }
            missing.push(node);
        }
        for node in missing.into_iter().rev() {
            let &(ref label, category) = self.tree.frame(node);
            // This is what the Profiler's filter for scripts goes by.
            let flags = match Category::of(label) {
                Category::Lua | Category::Compiled | Category::Builtin => fx::FrameFlags::IS_JS,
                Category::Native => fx::FrameFlags::empty(),
                _ => fx::FrameFlags::IS_RELEVANT_FOR_JS,
            };
            let frame = fx::Frame::Label(self.out.intern_string(&label.text));
            let info =
                fx::FrameInfo { frame, category_pair: self.category(category).into(), flags };
            let frame = self.out.intern_frame(thread, info);
            let stack = self.out.intern_stack(thread, known, frame);
            self.stacks.insert((thread, node), stack);
            known = Some(stack);
        }
        known
    }

    fn category(&self, category: Category) -> fx::CategoryHandle {
        self.categories[category as usize]
    }

    /// Kept within the selected time, since the Profiler hides what is outside its threads' lives.
    fn time(&self, nanos: u64) -> fx::Timestamp {
        let Recording { start_nanos, duration_nanos, .. } = *self.recording;
        let nanos = nanos.clamp(start_nanos, start_nanos.saturating_add(duration_nanos));
        fx::Timestamp::from_nanos_since_reference(nanos)
    }
}

fn colour(category: Category) -> Option<fx::CategoryColor> {
    Some(match category {
        Category::Lua => fx::CategoryColor::Yellow,
        Category::Compiled => fx::CategoryColor::Green,
        Category::Builtin => fx::CategoryColor::Purple,
        Category::Native => fx::CategoryColor::Blue,
        Category::Collector => fx::CategoryColor::Red,
        Category::Compiler => fx::CategoryColor::LightBlue,
        Category::Other => return None,
    })
}

//! Folds events into a profile, in one pass.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Weights;
use super::heap::{Heap, LiveBlock};
use super::metric::Scaled;
use super::peak::Peak;
use super::{CpuTime, Estimate, Metric, Profile, Recording, Refusals, TraceAbort, Usage, Vm};
use crate::event::{
    Block, Event, Frame, Function, FunctionId, Interval, Marker, Meta, Role, StackId, VmId,
};
use crate::stacks::Stacks;

pub struct Builder {
    profile: Profile,
    interval: Interval,
    /// The profile's numbers for the source's, which start again at each `Event::Renumber`.
    functions: Vec<FunctionId>,
    stacks: Vec<StackId>,
    /// By the profile's stack number: whether it has an `[unknown]` frame.
    is_unknown: Vec<bool>,
    heaps: BTreeMap<VmId, Heap>,
    peak: Peak,
}

impl Builder {
    pub fn new(meta: Meta) -> Self {
        let mut builder = Self {
            interval: meta.memory.unwrap_or(Interval::All),
            profile: Profile {
                recording: Recording { meta, ..Recording::default() },
                stacks: Stacks::default(),
                trace_aborts: FxHashMap::default(),
                weights: vec![Weights::default()],
            },
            functions: Vec::new(),
            stacks: Vec::new(),
            is_unknown: vec![false],
            heaps: BTreeMap::new(),
            peak: Peak::default(),
        };
        // An event with no stack still has to show up somewhere.
        let function = builder.profile.stacks.intern_function(&Function::Marker(Marker::Unknown));
        let frame = Frame { function, position: 0, role: Role::Plain };
        let unknown = builder.intern_stack(StackId::EMPTY, frame);
        builder.stacks.push(unknown);
        builder
    }

    /// # Panics
    ///
    /// If the event names a function or a stack that was not defined. No `Source` gives one.
    #[inline]
    pub fn push(&mut self, event: &Event) {
        self.profile.recording.events += 1;
        self.profile.recording.complete = matches!(event, Event::Complete);
        match *event {
            Event::Alloc { vm, stack, block } => self.allocate(vm, stack, block),
            Event::Free { vm, block, .. } => self.free(vm, block),
            Event::Realloc { vm, stack, old, new } => {
                self.free(vm, old);
                self.allocate(vm, stack, new);
            }
            _ => return self.push_other(event),
        }
        self.profile.recording.memory_events += 1;
    }

    pub fn finish(mut self) -> Profile {
        for (weights, held) in self.profile.weights.iter_mut().zip(self.peak.holdings()) {
            weights[Metric::PeakBytes] = held;
        }
        while let Some((vm, heap)) = self.heaps.pop_first() {
            self.vm(vm);
            self.count_as_live(heap);
        }
        let recording = &mut self.profile.recording;
        if let Some(usage) = recording.usage.as_mut().filter(|_| recording.complete) {
            // The final reading covers every sample, also those written after it.
            usage.sampled_nanos = recording.cpu.nanos;
        }
        self.profile
    }

    fn push_other(&mut self, event: &Event) {
        let recording = &mut self.profile.recording;
        match *event {
            Event::Alloc { .. } | Event::Free { .. } | Event::Realloc { .. } | Event::Complete => {}
            Event::Function(ref function) => {
                self.functions.push(self.profile.stacks.intern_function(function));
            }
            Event::Stack { parent, frame } => {
                let parent = if parent == StackId::EMPTY { parent } else { self.stack(parent) };
                let function = self.functions[frame.function.0 as usize];
                let stack = self.intern_stack(parent, Frame { function, ..frame });
                self.stacks.push(stack);
            }
            Event::Renumber => {
                self.functions.clear();
                self.stacks.truncate(1);
            }
            Event::Clock { nanos } => {
                recording.duration_nanos = recording.duration_nanos.max(nanos);
            }
            Event::Thread { id, ref name, timer } => {
                let thread = recording.threads.entry(id).or_default();
                (thread.name, thread.timer) = (name.clone(), Some(timer));
            }
            Event::VmStarted { vm, ref version, late } => {
                let vm = self.vm(vm);
                (vm.version, vm.late) = (version.clone(), late);
            }
            Event::VmClosed { vm } => {
                self.vm(vm).closed = true;
                if let Some(heap) = self.heaps.remove(&vm) {
                    self.count_as_live(heap);
                }
            }
            Event::Sample { thread, vm, state, stack, nanos } => {
                let (time, stack) = (CpuTime { samples: 1, nanos }, self.stacks[stack.0 as usize]);
                recording.cpu += time;
                recording.cpu_by_state[state as usize] += time;
                recording.threads.entry(thread).or_default().cpu += time;
                if self.is_unknown[stack.0 as usize] {
                    recording.unknown_cpu += time;
                }
                if let Some(vm) = vm {
                    self.vm(vm).cpu += time;
                }
                self.weights(stack)[Metric::Cpu] += Estimate::of_cpu_sample(nanos);
            }
            Event::Carried { vm, stack, block, retained } => {
                self.hold(vm, self.stack(stack), block, retained);
            }
            Event::OutOfMemory { stack, size, .. } => {
                recording.refusals = Some(Refusals {
                    count: recording.refusals.map_or(0, |refusals| refusals.count) + 1,
                    last_size: size,
                    last_stack: self.stacks[stack.0 as usize],
                });
            }
            Event::Marked { vm } => self.heap(vm).marked(),
            Event::Swept { vm } => self.vm(vm).collections += u64::from(self.heap(vm).swept()),
            Event::Heap { vm, bytes } => {
                let vm = self.vm(vm);
                vm.heap_bytes = Some(bytes);
                vm.largest_heap_bytes = vm.largest_heap_bytes.max(Some(bytes));
            }
            Event::TraceAborted { start, stack, ref reason, count, .. } => {
                let (start, stack) = (self.stack(start), self.stack(stack));
                let abort = TraceAbort { start, stack, reason: reason.clone() };
                let total = self.profile.trace_aborts.entry(abort).or_default();
                *total = total.saturating_add(count.into());
            }
            Event::Dropped { samples, memory_events } => {
                recording.dropped_samples = recording.dropped_samples.saturating_add(samples);
                recording.dropped_memory_events =
                    recording.dropped_memory_events.saturating_add(memory_events);
            }
            Event::Usage { process_nanos, profiler_nanos } => {
                let sampled_nanos = recording.cpu.nanos;
                recording.usage = Some(Usage { process_nanos, profiler_nanos, sampled_nanos });
            }
        }
    }

    #[inline]
    fn allocate(&mut self, vm: VmId, stack: StackId, block: Block) {
        let stack = self.stack(stack);
        let scaled = self.hold(vm, stack, block, false);
        let weights = self.weights(stack);
        weights[Metric::AllocBytes] += scaled.bytes;
        weights[Metric::AllocCount] += scaled.count;
    }

    #[inline]
    fn hold(&mut self, vm: VmId, stack: StackId, block: Block, retained: bool) -> Scaled {
        if let Some(replaced) = self.heap(vm).insert(block, stack, retained) {
            self.release(replaced);
        }
        let scaled = Scaled::new(block.size, self.interval);
        self.peak.add(stack, scaled.bytes);
        scaled
    }

    #[inline]
    fn free(&mut self, vm: VmId, block: Block) {
        if let Some(freed) = self.heap(vm).remove(block.address) {
            self.release(freed);
        }
    }

    #[inline]
    fn release(&mut self, block: LiveBlock) -> Scaled {
        let scaled = Scaled::new(block.size, self.interval);
        self.peak.remove(block.stack, scaled.bytes);
        scaled
    }

    /// The blocks of a VM that has ended stay in the live metrics, but add to no later peak.
    fn count_as_live(&mut self, heap: Heap) {
        for (block, retained) in heap.into_blocks() {
            let scaled = self.release(block);
            let weights = self.weights(block.stack);
            weights[Metric::LiveBytes] += scaled.bytes;
            weights[Metric::LiveCount] += scaled.count;
            if retained {
                weights[Metric::RetainedBytes] += scaled.bytes;
            }
        }
    }

    fn intern_stack(&mut self, parent: StackId, frame: Frame) -> StackId {
        let stack = self.profile.stacks.push(parent, frame);
        if stack.0 as usize == self.profile.weights.len() {
            let function = self.profile.stacks.function(frame.function);
            let is_unknown = matches!(function, Function::Marker(Marker::Unknown));
            self.is_unknown.push(is_unknown || self.is_unknown[parent.0 as usize]);
            self.profile.weights.push(Weights::default());
        }
        stack
    }

    #[inline]
    fn stack(&self, in_source: StackId) -> StackId {
        self.stacks[in_source.0 as usize]
    }

    #[inline]
    fn weights(&mut self, stack: StackId) -> &mut Weights {
        &mut self.profile.weights[stack.0 as usize]
    }

    #[inline]
    fn heap(&mut self, vm: VmId) -> &mut Heap {
        self.heaps.entry(vm).or_default()
    }

    fn vm(&mut self, vm: VmId) -> &mut Vm {
        self.profile.recording.vms.entry(vm).or_default()
    }
}

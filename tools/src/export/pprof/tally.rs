//! The values of pprof's samples: one row for each stack of each VM.

use ljprof_core::analysis::observer::{Allocation, CpuSample, End, WaitSample};
use ljprof_core::analysis::{Metric, Observer, Profile, Recording, VmKey};
use ljprof_core::event::{StackId, VmId};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Owner {
    pub process: usize,
    pub vm: Option<VmId>,
}

/// In the order of `sample_types`; the rest are zero.
pub type Values = [f64; 4];
pub type Rows = FxHashMap<(Owner, StackId), Values>;

/// Go's names and units, which is how Pyroscope and Parca know a profile, and the one for `metric`.
pub fn sample_types(metric: Metric) -> (&'static [(&'static str, &'static str)], usize) {
    const HEAP: &[(&str, &str)] = &[
        ("alloc_objects", "count"),
        ("alloc_space", "bytes"),
        ("inuse_objects", "count"),
        ("inuse_space", "bytes"),
    ];
    match metric {
        Metric::Cpu => (&[("samples", "count"), ("cpu", "nanoseconds")], 1),
        Metric::AllocCount => (HEAP, 0),
        Metric::AllocBytes => (HEAP, 1),
        Metric::LiveCount => (HEAP, 2),
        Metric::LiveBytes => (HEAP, 3),
        Metric::PeakBytes => (&[("peak_space", "bytes")], 0),
        Metric::RetainedBytes => (&[("retained_space", "bytes")], 0),
        Metric::Wait => (&[("delay", "microseconds")], 0),
        Metric::Wall => (&[("wall", "microseconds")], 0),
        Metric::HeldBytes => (&[("held_space", "bytes")], 0),
        Metric::HeldCount => (&[("held_objects", "count")], 0),
    }
}

/// Whether events alone cannot give `metric`, so that it takes the profile's shares.
pub fn needs_shares(metric: Metric) -> bool {
    matches!(metric, Metric::PeakBytes | Metric::RetainedBytes | Metric::Wall) || metric.is_held()
}

#[derive(Clone, Default)]
pub struct Tally {
    cpu: Rows,
    heap: Rows,
    waits: Rows,
}

impl Tally {
    pub fn into_rows(self, profile: &Profile, metric: Metric) -> Rows {
        if !needs_shares(metric) {
            return match metric {
                Metric::Cpu => self.cpu,
                Metric::Wait => self.waits,
                _ => self.heap,
            };
        }
        let mut rows = Rows::default();
        for share in &profile.shares {
            let owner = Owner { process: share.process, vm: share.vm };
            rows.entry((owner, share.stack)).or_default()[0] += share.weights[metric].value;
        }
        rows
    }

    /// All that has happened so far. It goes on with only what is live, in the VMs that are open.
    pub fn take(&mut self, recording: &Recording) -> Self {
        let taken = std::mem::take(self);
        let is_closed = |Owner { process, vm }| {
            vm.and_then(|id| recording.vms.get(&VmKey { process, id })).is_some_and(|vm| vm.closed)
        };
        // Less than half a block is what sums of fractions leave.
        let live =
            taken.heap.iter().filter(|((owner, _), values)| values[2] > 0.5 && !is_closed(*owner));
        self.heap =
            live.map(|(&key, &[_, _, count, bytes])| (key, [0.0, 0.0, count, bytes])).collect();
        taken
    }

    fn add_to_heap(&mut self, vm: VmKey, stack: StackId, values: Values) {
        let owner = Owner { process: vm.process, vm: Some(vm.id).filter(|id| id.0 != 0) };
        add(self.heap.entry((owner, stack)).or_default(), values);
    }
}

impl Observer for Tally {
    fn sample(&mut self, CpuSample { process, vm, stack, cpu_nanos, .. }: CpuSample) {
        let row = self.cpu.entry((Owner { process, vm }, stack)).or_default();
        add(row, [1.0, cpu_nanos as f64, 0.0, 0.0]);
    }

    fn wait(&mut self, WaitSample { thread, vm, stack, total, .. }: WaitSample) {
        self.waits.entry((Owner { process: thread.process, vm: Some(vm) }, stack)).or_default()
            [0] += total.value;
    }

    fn allocation(&mut self, Allocation { vm, stack, weight, inherited, .. }: Allocation) {
        let (count, bytes) = (weight.count.value, weight.bytes.value);
        let values =
            if inherited { [0.0, 0.0, count, bytes] } else { [count, bytes, count, bytes] };
        self.add_to_heap(vm, stack, values);
    }

    fn end(&mut self, End { vm, stack, weight, .. }: End) {
        self.add_to_heap(vm, stack, [0.0, 0.0, -weight.count.value, -weight.bytes.value]);
    }
}

pub fn add(sums: &mut Values, values: Values) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

//! The values of pprof's samples: one row for each stack of each VM.

use ljprof_core::analysis::observer::{Allocation, CpuSample, End};
use ljprof_core::analysis::{Metric, Observer, Profile, VmKey};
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
    matches!(metric, Metric::PeakBytes | Metric::RetainedBytes | Metric::Wait | Metric::Wall)
        || metric.is_held()
}

#[derive(Default)]
pub struct Tally {
    cpu: Rows,
    heap: Rows,
}

impl Tally {
    pub fn into_rows(self, profile: &Profile, metric: Metric) -> Rows {
        if !needs_shares(metric) {
            return if metric == Metric::Cpu { self.cpu } else { self.heap };
        }
        let mut rows = Rows::default();
        for share in &profile.shares {
            let owner = Owner { process: share.process, vm: share.vm };
            rows.entry((owner, share.stack)).or_default()[0] += share.weights[metric].value;
        }
        rows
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

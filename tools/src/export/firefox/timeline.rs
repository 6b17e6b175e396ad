//! The events that the Firefox Profiler shows in time order.

use std::collections::hash_map::Entry;

use ljprof_core::analysis::observer::{Allocation, CpuSample, End, WaitSample};
use ljprof_core::analysis::{Metric, Observer, Urgency, VmKey};
use ljprof_core::event::{StackId, VmId};
use rustc_hash::FxHashMap;

/// Beyond this many, the browser would be slow to open the file.
const MOST_COHORTS: usize = 200_000;
const FEWEST_STEPS: u64 = 256;
/// Of more, the longest half is kept.
const MOST_WAITS: usize = 100_000;
const FINEST_STEP_NANOS: u64 = 1_000_000;

pub struct Timeline {
    has_cpu: bool,
    has_memory: bool,
    has_waits: bool,
    pub waits: Vec<WaitSample>,
    pub samples: Vec<CpuSample>,
    /// Each with its time, and then its bytes.
    pub heap_sizes: Vec<(VmKey, u64, u64)>,
    pub collections: Vec<(VmKey, u64)>,
    /// As `heap_sizes`, with VM 0.
    pub resident_sizes: Vec<(VmKey, u64, u64)>,
    /// The bytes of each.
    pub cohorts: FxHashMap<Cohort, f64>,
    /// How many blocks are live that were allocated before the timeline, and so are not in it.
    /// Those of one time and size cannot be told apart, and need not be.
    inherited: FxHashMap<(VmKey, StackId, u64, u64), u64>,
    step_nanos: u64,
    most_cohorts: usize,
}

/// The blocks of one stack that were allocated in one step of time, and freed in one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cohort {
    pub process: usize,
    pub stack: StackId,
    pub born_nanos: u64,
    pub freed_nanos: Option<u64>,
}

impl Timeline {
    /// With a metric it holds only the events that make it up.
    pub fn new(metric: Option<Metric>) -> Self {
        Self {
            has_cpu: metric.is_none_or(|metric| matches!(metric, Metric::Cpu | Metric::Wall)),
            has_memory: metric.is_none_or(Metric::is_memory),
            has_waits: metric.is_none_or(|metric| matches!(metric, Metric::Wait | Metric::Wall)),
            waits: Vec::new(),
            samples: Vec::new(),
            heap_sizes: Vec::new(),
            collections: Vec::new(),
            resident_sizes: Vec::new(),
            cohorts: FxHashMap::default(),
            inherited: FxHashMap::default(),
            step_nanos: FINEST_STEP_NANOS,
            most_cohorts: MOST_COHORTS,
        }
    }

    fn add(&mut self, cohort: Cohort, bytes: f64) {
        let floor = |nanos| nanos - nanos % self.step_nanos;
        let (born_nanos, freed_nanos) = (floor(cohort.born_nanos), cohort.freed_nanos.map(floor));
        let cohort = Cohort { born_nanos, freed_nanos, ..cohort };
        let sum = self.cohorts.entry(cohort).or_default();
        *sum += bytes;
        if *sum < 0.5 {
            self.cohorts.remove(&cohort);
        }
    }

    /// Doubles the step while there are too many, so that memory does not follow the events.
    fn keep_few(&mut self) {
        if self.cohorts.len() <= self.most_cohorts {
            return;
        }
        let latest = self.cohorts.keys().map(|it| it.freed_nanos.unwrap_or(it.born_nanos)).max();
        // The stacks themselves can be too many, and then longer steps would gain nothing.
        if latest.unwrap_or(0) / self.step_nanos < FEWEST_STEPS {
            self.most_cohorts *= 2;
            return;
        }
        self.step_nanos *= 2;
        for (cohort, bytes) in std::mem::take(&mut self.cohorts) {
            self.add(cohort, bytes);
        }
    }
}

impl Observer for Timeline {
    fn sample(&mut self, sample: CpuSample) {
        self.samples.extend(self.has_cpu.then_some(sample));
    }

    fn wait(&mut self, wait: WaitSample) {
        self.waits.extend((self.has_waits && wait.urgency != Urgency::Idle).then_some(wait));
        if self.waits.len() > MOST_WAITS {
            self.waits.sort_by_key(|wait| std::cmp::Reverse(wait.nanos));
            self.waits.truncate(MOST_WAITS / 2);
        }
    }

    fn allocation(&mut self, Allocation { nanos, vm, stack, weight, inherited }: Allocation) {
        if self.has_memory && inherited {
            *self.inherited.entry((vm, stack, nanos, weight.bytes.value as u64)).or_default() += 1;
        } else if self.has_memory {
            let live = Cohort { process: vm.process, stack, born_nanos: nanos, freed_nanos: None };
            self.add(live, weight.bytes.value);
            self.keep_few();
        }
    }

    fn end(&mut self, End { nanos, vm, stack, weight, born_nanos }: End) {
        let block = (vm, stack, born_nanos, weight.bytes.value as u64);
        if let Entry::Occupied(mut count) = self.inherited.entry(block) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        } else if self.has_memory {
            let live = Cohort { process: vm.process, stack, born_nanos, freed_nanos: None };
            self.add(live, -weight.bytes.value);
            self.add(Cohort { freed_nanos: Some(nanos), ..live }, weight.bytes.value);
            self.keep_few();
        }
    }

    fn heap(&mut self, nanos: u64, vm: VmKey, bytes: u64) {
        self.heap_sizes.push((vm, nanos, bytes));
    }

    fn resident(&mut self, nanos: u64, process: usize, bytes: u64) {
        self.resident_sizes.push((VmKey { process, id: VmId(0) }, nanos, bytes));
    }

    fn collection(&mut self, nanos: u64, vm: VmKey) {
        self.collections.push((vm, nanos));
    }
}

#[cfg(test)]
mod tests {
    use ljprof_core::analysis::{Blocks, Estimate};

    use super::*;

    #[test]
    fn a_long_recording_takes_longer_steps_and_keeps_its_bytes() {
        let mut timeline = Timeline { most_cohorts: 1000, ..Timeline::new(None) };
        let (vm, stack) = (VmKey { process: 0, id: VmId(1) }, StackId(1));
        let weight = Blocks { bytes: Estimate { value: 10.0, variance: 0.0 }, ..Blocks::default() };
        for step in 0..20_000 {
            let nanos = step * FINEST_STEP_NANOS;
            timeline.allocation(Allocation { nanos, vm, stack, weight, inherited: false });
            if step % 2 == 1 {
                timeline.end(End { nanos, vm, stack, weight, born_nanos: nanos });
            }
        }
        assert!(timeline.cohorts.len() <= 1000);
        let live = timeline.cohorts.iter().filter(|(cohort, _)| cohort.freed_nanos.is_none());
        assert_eq!(live.map(|(_, bytes)| bytes).sum::<f64>(), 100_000.0);
        assert_eq!(timeline.cohorts.values().sum::<f64>(), 200_000.0);
    }
}

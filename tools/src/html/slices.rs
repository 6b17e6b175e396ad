//! Sums events by slice of time. Slices widen as a capture goes on, which bounds their memory.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::AddAssign;

use ljprof_core::analysis::observer::{Allocation, CpuSample, End, WaitSample};
use ljprof_core::analysis::{Blocks, Estimate, Observer, Urgency, VmKey};
use ljprof_core::event::{StackId, VmId, VmState};
use rustc_hash::{FxHashMap, FxHashSet};

const FINEST_NANOS: u64 = 1_000_000;
const MOST_SLICES: u64 = 512;
/// With more cells than this, slices widen until they are as few as `FEW_SLICES`.
const MOST_CELLS: usize = 500_000;
const FEW_SLICES: u64 = 32;

/// By a key and by the number of a slice, which counts from the start of the earliest file.
pub type Cells<K, V> = FxHashMap<(K, u64), V>;

pub type Sizes = BTreeMap<(VmKey, u64), HeapSize>;

#[derive(Clone, Copy)]
pub struct HeapSize {
    pub largest: u64,
    pub last: u64,
}

/// What the blocks of a cohort share, beside their slice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Birth {
    pub stack: StackId,
    /// Whether they were there when a recording began, so that the slice is not when they were made.
    pub inherited: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Cohort {
    pub allocated: Blocks,
    pub live: Blocks,
    /// As recorded, and not scaled. Unlike an estimate, it comes back to exactly zero.
    pub live_blocks: i64,
}

impl AddAssign for Cohort {
    fn add_assign(&mut self, other: Self) {
        self.allocated += other.allocated;
        self.live += other.live;
        self.live_blocks += other.live_blocks;
    }
}

#[derive(Default)]
pub struct Slices {
    doublings: u32,
    /// The earliest and the latest time seen.
    span: Option<(u64, u64)>,
    pub cpu: Cells<StackId, Estimate>,
    pub waits: Cells<StackId, Estimate>,
    /// Of the waits that are not idle.
    pub waiting_us: Cells<(), f64>,
    pub cohorts: Cells<Birth, Cohort>,
    pub state_us: Cells<VmState, f64>,
    pub collections: Cells<(), u64>,
    pub heaps: Sizes,
    /// Each process has VM 0.
    pub resident: Sizes,
    /// When each VM was given blocks that are older than the recording.
    inheritances: FxHashSet<(VmKey, u64)>,
    last_allocations: FxHashMap<VmKey, u64>,
}

impl Slices {
    pub fn width_nanos(&self) -> u64 {
        FINEST_NANOS << self.doublings
    }

    /// The number of the slice that holds a time. Earlier numbers can become void.
    #[inline]
    pub fn cover(&mut self, nanos: u64) -> u64 {
        let (first, last) = self.span.unwrap_or((nanos, nanos));
        let (first, last) = *self.span.insert((first.min(nanos), last.max(nanos)));
        loop {
            let cells = self.cpu.len() + self.waits.len() + self.cohorts.len() + self.heaps.len();
            let most = if cells > MOST_CELLS { FEW_SLICES } else { MOST_SLICES };
            if last - first < most.saturating_mul(self.width_nanos()) {
                return nanos / self.width_nanos();
            }
            self.widen();
        }
    }

    #[cold]
    fn widen(&mut self) {
        self.doublings += 1;
        merge_pairs(&mut self.cpu);
        merge_pairs(&mut self.waits);
        merge_pairs(&mut self.waiting_us);
        merge_pairs(&mut self.cohorts);
        merge_pairs(&mut self.state_us);
        merge_pairs(&mut self.collections);
        for sizes in [&mut self.heaps, &mut self.resident] {
            std::mem::take(sizes)
                .into_iter()
                .for_each(|((vm, slice), size)| note_size(sizes, vm, slice / 2, size));
        }
    }

    /// An `End` tells only when its block was born. So of the blocks born in one instant, the
    /// first decides whether they all count as inherited.
    #[inline]
    fn cohort(&mut self, vm: VmKey, stack: StackId, born_nanos: u64) -> &mut Cohort {
        let inherited = self.inheritances.contains(&(vm, born_nanos));
        let slice = self.cover(born_nanos);
        self.cohorts.entry((Birth { stack, inherited }, slice)).or_default()
    }
}

fn note_size(sizes: &mut Sizes, vm: VmKey, slice: u64, size: HeapSize) {
    let known = sizes.entry((vm, slice)).or_insert(size);
    *known = HeapSize { largest: known.largest.max(size.largest), ..size };
}

fn merge_pairs<K: Eq + Hash, V: Default + AddAssign>(cells: &mut Cells<K, V>) {
    for ((key, slice), value) in std::mem::take(cells) {
        *cells.entry((key, slice / 2)).or_default() += value;
    }
}

impl Observer for Slices {
    fn sample(&mut self, CpuSample { nanos, state, stack, cpu_nanos, .. }: CpuSample) {
        let slice = self.cover(nanos);
        let weight = Estimate::of_cpu_sample(cpu_nanos);
        *self.cpu.entry((stack, slice)).or_default() += weight;
        *self.state_us.entry((state, slice)).or_default() += weight.value;
    }

    /// Each slice gets its part of the time, and of the error.
    fn wait(&mut self, WaitSample { start_nanos, nanos, total, stack, urgency, .. }: WaitSample) {
        let end_nanos = start_nanos.saturating_add(nanos);
        self.cover(end_nanos);
        let (first, width) = (self.cover(start_nanos), self.width_nanos());
        for slice in first..end_nanos.div_ceil(width) {
            let within = end_nanos.min((slice * width).saturating_add(width))
                - start_nanos.max(slice * width);
            let part = within as f64 / nanos as f64;
            let weight = Estimate { value: part * total.value, variance: part * total.variance };
            *self.waits.entry((stack, slice)).or_default() += weight;
            if urgency != Urgency::Idle {
                *self.waiting_us.entry(((), slice)).or_default() += weight.value;
            }
        }
    }

    fn allocation(&mut self, Allocation { nanos, vm, stack, weight, inherited }: Allocation) {
        if !inherited {
            self.last_allocations.insert(vm, nanos);
        } else if self.last_allocations.get(&vm) != Some(&nanos) {
            self.inheritances.insert((vm, nanos));
        }
        let cohort = self.cohort(vm, stack, nanos);
        cohort.live += weight;
        cohort.live_blocks += 1;
        if !inherited {
            cohort.allocated += weight;
        }
    }

    fn end(&mut self, End { vm, stack, weight, born_nanos, .. }: End) {
        let cohort = self.cohort(vm, stack, born_nanos);
        cohort.live.bytes -= weight.bytes;
        cohort.live.count -= weight.count;
        cohort.live_blocks -= 1;
    }

    fn heap(&mut self, nanos: u64, vm: VmKey, bytes: u64) {
        let slice = self.cover(nanos);
        note_size(&mut self.heaps, vm, slice, HeapSize { largest: bytes, last: bytes });
    }

    fn resident(&mut self, nanos: u64, process: usize, bytes: u64) {
        let (slice, size) = (self.cover(nanos), HeapSize { largest: bytes, last: bytes });
        note_size(&mut self.resident, VmKey { process, id: VmId(0) }, slice, size);
    }

    fn collection(&mut self, nanos: u64, _vm: VmKey) {
        let slice = self.cover(nanos);
        *self.collections.entry(((), slice)).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slices_of(stacks: u32, times: u64, step_nanos: u64) -> Slices {
        let mut slices = Slices::default();
        for nanos in (0..times).map(|time| time * step_nanos) {
            for stack in (0..stacks).map(StackId) {
                let (state, cpu_nanos) = (VmState::Trace, 1000);
                let (process, thread, vm) = (0, 1, None);
                slices.sample(CpuSample { nanos, process, thread, vm, state, stack, cpu_nanos });
            }
        }
        let total: Estimate = slices.cpu.values().copied().sum();
        assert_eq!(total.value, f64::from(stacks) * times as f64);
        slices
    }

    #[test]
    fn the_longest_capture_has_no_more_slices() {
        let slices = slices_of(1, 10_000, u64::MAX / 10_000);
        assert!((257..=513).contains(&slices.state_us.len()), "{}", slices.state_us.len());
    }

    #[test]
    fn many_busy_stacks_get_fewer_slices() {
        let slices = slices_of(1100, 500, FINEST_NANOS);
        assert_eq!(slices.width_nanos(), 2 * FINEST_NANOS);
        assert!(slices.cpu.len() <= MOST_CELLS);
    }
}

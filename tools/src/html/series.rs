//! Lays the slices out as the page reads them. `page/data.js` describes each field.

use ljprof_core::analysis::{Blocks, Estimate, Metric, Profile, Recording, StallAt};
use ljprof_core::event::{HeapKind, Meta, StackId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::slices::{Birth, Cells, Cohort, Sizes, Slices};
use crate::facts::{STATE_GROUPS, describe_metric, describe_stall};
use crate::text::{label_list, unit_name};
use crate::view::View;
use crate::view::stalls::Stalls;

/// What one stack had in the slice of this index.
type Cell = (i32, StackId, Estimate);
const NO_SLICE: i32 = -1;
const MOST_STALLS: usize = 1000;

/// The slices that a recording's time touches. The first and the last can be partly outside it.
pub struct Axis {
    slices: Slices,
    first: u64,
    count: usize,
    start_nanos: u64,
    end_nanos: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Weights {
    name: &'static str,
    description: &'static str,
    unit: &'static str,
    slices_mean: &'static str,
    stack: Vec<u32>,
    slice: Vec<i32>,
    value: Vec<f64>,
    deviation: Vec<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    slices: usize,
    slice_us: f64,
    first_us: f64,
    start_us: f64,
    end_us: f64,
    states: Vec<State>,
    heap: Vec<Option<f64>>,
    heap_name: &'static str,
    resident: Vec<Option<f64>>,
    collections: Vec<u64>,
    waiting_us: Vec<f64>,
    stalls: Vec<Stall>,
}

#[derive(Serialize)]
struct State {
    name: &'static str,
    us: Vec<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stall {
    start_us: f64,
    duration_us: f64,
    kind: &'static str,
    labels: String,
    frame: String,
}

impl Axis {
    pub fn new(mut slices: Slices, recording: &Recording) -> Self {
        let start_nanos = recording.start_nanos;
        let end_nanos = start_nanos.saturating_add(recording.duration_nanos);
        slices.cover(end_nanos);
        let first = slices.cover(start_nanos);
        let count = (end_nanos.div_ceil(slices.width_nanos()) - first).max(1) as usize;
        Self { slices, first, count, start_nanos, end_nanos }
    }

    /// What happens at the very end goes to the last slice.
    fn index(&self, slice: u64) -> usize {
        (slice.saturating_sub(self.first) as usize).min(self.count - 1)
    }

    fn index_at(&self, nanos: u64) -> usize {
        self.index(nanos / self.slices.width_nanos())
    }

    pub fn weights(&self, metric: Metric, profile: &Profile) -> Weights {
        let Slices { cpu, waits, .. } = &self.slices;
        let (mut cells, slices_mean) = match metric {
            Metric::Cpu => (self.spent(&[cpu]), "spending"),
            Metric::Wait => (self.spent(&[waits]), "spending"),
            Metric::Wall => (self.spent(&[cpu, waits]), "spending"),
            Metric::AllocBytes => (self.allocated(|blocks| blocks.bytes), "spending"),
            Metric::AllocCount => (self.allocated(|blocks| blocks.count), "spending"),
            Metric::LiveBytes => (self.live(|blocks| blocks.bytes), "birth"),
            Metric::LiveCount => (self.live(|blocks| blocks.count), "birth"),
            Metric::RetainedBytes
                if profile.recording.vms.len() == 1 || profile.recording.heap != HeapKind::Lua =>
            {
                (self.retained(profile), "birth")
            }
            Metric::RetainedBytes | Metric::PeakBytes | Metric::HeldBytes | Metric::HeldCount => {
                let cell = |(stack, weight)| (NO_SLICE, stack, weight);
                (profile.weights(metric).map(cell).collect(), "nothing")
            }
        };
        cells.retain(|(.., weight)| weight.value > 0.0);
        cells.sort_unstable_by_key(|&(slice, stack, _)| (slice, stack));

        let is_exact = cells.iter().all(|(.., weight)| weight.variance == 0.0);
        let deviations = cells.iter().map(|(.., weight)| weight.variance.sqrt());
        Weights {
            name: metric.name(),
            description: describe_metric(metric),
            unit: unit_name(metric.unit()),
            slices_mean,
            stack: cells.iter().map(|&(_, stack, _)| stack.0).collect(),
            slice: cells.iter().map(|&(slice, ..)| slice).collect(),
            value: cells.iter().map(|(.., weight)| weight.value).collect(),
            deviation: if is_exact { Vec::new() } else { deviations.collect() },
        }
    }

    fn spent(&self, parts: &[&Cells<StackId, Estimate>]) -> Vec<Cell> {
        let cells = parts.iter().copied().flatten();
        cells.map(|(&(stack, slice), &weight)| (self.index(slice) as i32, stack, weight)).collect()
    }

    fn allocated(&self, part: fn(Blocks) -> Estimate) -> Vec<Cell> {
        let cell = |(&(birth, slice), cohort): (&(Birth, u64), &Cohort)| {
            (self.index(slice) as i32, birth.stack, part(cohort.allocated))
        };
        self.slices.cohorts.iter().map(cell).collect()
    }

    /// The oldest first.
    fn live(&self, part: fn(Blocks) -> Estimate) -> Vec<Cell> {
        let cohorts = self.slices.cohorts.iter().filter(|(_, cohort)| cohort.live_blocks > 0);
        let mut cohorts: Vec<_> = cohorts.collect();
        cohorts.sort_unstable_by_key(|&(&(birth, slice), _)| (slice, !birth.inherited));
        let cell = |(&(birth, slice), cohort): (&(Birth, u64), &Cohort)| {
            let slice = if birth.inherited { NO_SLICE } else { self.index(slice) as i32 };
            (slice, birth.stack, part(cohort.live))
        };
        cohorts.into_iter().map(cell).collect()
    }

    /// Within one VM, the live blocks that have survived a collection are always the oldest.
    fn retained(&self, profile: &Profile) -> Vec<Cell> {
        let mut left: FxHashMap<_, _> = profile.weights(Metric::RetainedBytes).collect();
        let mut cells = self.live(|blocks| blocks.bytes);
        for (_, stack, weight) in &mut cells {
            let left = left.entry(*stack).or_default();
            if left.value <= weight.value {
                *weight = *left;
            }
            *left -= *weight;
        }
        cells
    }

    pub fn timeline(&self, view: &View) -> Timeline {
        let recording = &view.profile.recording;
        let state = |&(name, states): &(_, &[_])| {
            let mut us = vec![0.0; self.count];
            for (&(state, slice), &spent) in &self.slices.state_us {
                us[self.index(slice)] += if states.contains(&state) { spent } else { 0.0 };
            }
            us.iter().any(|&us| us > 0.0).then_some(State { name, us })
        };
        let is_lua = recording.heap == HeapKind::Lua;
        let mut collections = vec![0; if is_lua { self.count } else { 0 }];
        for (&((), slice), count) in &self.slices.collections {
            collections[self.index(slice)] += count;
        }
        let us = |nanos: u64| nanos as f64 / 1e3;
        let mut waiting_us = vec![0.0; if recording.meta.waits { self.count } else { 0 }];
        for (&((), slice), spent) in &self.slices.waiting_us {
            waiting_us.get_mut(self.index(slice)).into_iter().for_each(|us| *us += spent);
        }
        let stall = |at: &StallAt| Stall {
            start_us: us(at.start_nanos),
            duration_us: us(at.stall.nanos),
            kind: describe_stall(at.stall.kind),
            labels: label_list(&*at.labels),
            frame: view.innermost_lua(at.stack).map(|it| it.text.clone()).unwrap_or_default(),
        };
        Timeline {
            waiting_us,
            stalls: Stalls::new(view, 0).longest(MOST_STALLS).into_iter().map(stall).collect(),
            slices: self.count,
            slice_us: us(self.slices.width_nanos()),
            first_us: us(self.first * self.slices.width_nanos()),
            start_us: us(self.start_nanos),
            end_us: us(self.end_nanos),
            states: STATE_GROUPS.iter().filter_map(state).collect(),
            heap: self.sizes(&self.slices.heaps, recording, |meta| meta.memory.is_some()),
            heap_name: if is_lua { "Heap" } else { recording.heap.name() },
            resident: self.sizes(&self.slices.resident, recording, |_| true),
            collections,
        }
    }

    /// The sum of each VM's largest size in a slice. Between two readings a VM keeps its last size,
    /// but only while it is open and some file records it.
    fn sizes(
        &self,
        sizes: &Sizes,
        recording: &Recording,
        records: fn(&Meta) -> bool,
    ) -> Vec<Option<f64>> {
        if sizes.is_empty() {
            return Vec::new();
        }
        let mut is_recorded = vec![vec![false; self.count]; recording.processes.len()];
        for file in recording.files.iter().filter(|file| records(&file.meta)) {
            let slices = self.index_at(file.start_nanos)..=self.index_at(file.end_nanos());
            is_recorded[file.process][slices].fill(true);
        }
        let mut sums = vec![None; self.count];
        let mut readings = sizes.iter().peekable();
        while let Some((&(vm, slice), size)) = readings.next() {
            let index = self.index(slice);
            let until = match readings.peek() {
                Some(&(&(next_vm, next), _)) if next_vm == vm => self.index(next),
                _ if recording.vms.get(&vm).is_some_and(|vm| vm.closed) => index + 1,
                _ => self.count,
            };
            for later in (index..until).take_while(|&later| is_recorded[vm.process][later]) {
                let bytes = if later == index { size.largest } else { size.last };
                *sums[later].get_or_insert(0.0) += bytes as f64;
            }
        }
        sums
    }
}

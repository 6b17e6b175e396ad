//! The open VMs of the process that is being read.

use rustc_hash::FxHashMap;

use super::heap::{Heap, Scope};
use super::observer::HeldObserver;
use super::peak::Peak;
use super::{Metric, Profile, Share, VmKey, Weights};
use crate::event::{HeapKind, Interval, VmId};

/// Holds the CPU samples and the blocks that belong to no VM. Real ones count from 1.
pub const NO_VM: VmId = VmId(0);

#[derive(Default)]
pub struct Heaps<'a> {
    pub open: Vec<Heap>,
    pub scope: Scope<'a>,
    places: FxHashMap<VmId, usize>,
    serials: u32,
    keeps_shares: bool,
    /// What closed VMs held at the peak of this number. A higher one makes it void.
    closed_at_peak: (u64, Vec<Share>),
}

impl<'a> Heaps<'a> {
    pub fn new(observer: Option<HeldObserver<'a>>, keeps_shares: bool, kind: HeapKind) -> Self {
        Self {
            scope: Scope { observer, kind, ..Scope::default() },
            keeps_shares,
            ..Self::default()
        }
    }

    /// Its index in `open`, until a VM closes.
    pub fn place(&mut self, vm: VmKey, interval: Interval) -> usize {
        *self.places.entry(vm.id).or_insert_with(|| {
            self.serials = self.serials.checked_add(1).unwrap_or(1);
            self.open.push(Heap::new(vm, self.serials, interval));
            self.open.len() - 1
        })
    }

    pub fn next_file(&mut self, interval: Interval) {
        self.open.iter_mut().for_each(|heap| heap.next_file(interval, &mut self.scope));
    }

    pub fn keep_earlier(&mut self) {
        self.open.iter_mut().for_each(|heap| heap.keep_earlier(&mut self.scope));
    }

    pub fn bytes(&self) -> usize {
        self.open.iter().map(Heap::bytes).sum::<usize>() + size_of_val(&self.closed_at_peak.1[..])
    }

    pub fn settle(&mut self) {
        self.open.iter_mut().for_each(|heap| heap.settle(&mut self.scope));
    }

    /// The selected time begins, unless it has.
    pub fn begin(&mut self, nanos: u64) {
        if !self.scope.has_begun {
            self.settle();
            self.scope.has_begun = true;
            self.open.iter_mut().for_each(|heap| heap.begin(nanos, &mut self.scope));
            self.scope.peak.consider(nanos);
        }
    }

    pub fn close(&mut self, vm: VmId, profile: &mut Profile) {
        let Some(place) = self.places.remove(&vm) else { return };
        let mut heap = self.open.swap_remove(place);
        heap.settle(&mut self.scope);
        if vm == NO_VM && self.scope.kind != HeapKind::Lua {
            heap.take_stock(&mut self.scope);
        }
        if let Some(facts) = profile.recording.vms.get_mut(&heap.vm) {
            facts.late |= heap.has_lost_blocks;
        }
        if let Some(moved) = self.open.get(place) {
            self.places.insert(moved.vm.id, place);
        }
        let (process, vm) = (heap.vm.process, Some(vm).filter(|&vm| vm != NO_VM));
        let (accounts, end) = heap.close(&mut self.scope);
        self.forget_lower_peak();
        for account in accounts {
            let (stack, mut weights) = (account.stack, account.weights);
            if self.scope.has_begun {
                let growth = account.history.growth(weights[Metric::RetainedBytes], end);
                profile.add_lifetimes(stack, account.garbage, growth);
            } else {
                weights = Weights::only(Metric::Cpu, weights[Metric::Cpu]);
            }
            profile.add(Share { process, vm, stack, weights }, self.keeps_shares);
            let held = account.holding.at(&self.scope.peak);
            if held.value > 0.0 {
                let weights = Weights::only(Metric::PeakBytes, held);
                self.closed_at_peak.1.push(Share { process, vm, stack, weights });
            }
        }
    }

    pub fn end_process(&mut self, profile: &mut Profile) {
        self.settle();
        while let Some(heap) = self.open.last() {
            self.close(heap.vm.id, profile);
        }
        self.forget_lower_peak();
        self.closed_at_peak.1.drain(..).for_each(|share| profile.add(share, self.keeps_shares));
        if let Some(process) = profile.recording.processes.last_mut() {
            process.peak_nanos = (self.scope.peak.number > 0).then_some(self.scope.peak.nanos);
        }
        (self.scope.peak, self.scope.has_begun) = (Peak::default(), false);
    }

    fn forget_lower_peak(&mut self) {
        if self.closed_at_peak.0 != self.scope.peak.number {
            self.closed_at_peak = (self.scope.peak.number, Vec::new());
        }
    }
}

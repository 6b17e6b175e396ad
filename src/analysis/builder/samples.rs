//! CPU samples.

use super::ProfileBuilder;
use crate::analysis::heaps::NO_VM;
use crate::analysis::observer::CpuSample;
use crate::analysis::{CpuTime, Estimate, Metric, ThreadKey};
use crate::event::{Function, Marker, StackId, VmId, VmState};

impl ProfileBuilder<'_> {
    pub(super) fn sample(
        &mut self,
        thread: ThreadKey,
        vm: Option<VmId>,
        state: VmState,
        in_file: StackId,
        cpu_nanos: u64,
    ) {
        let slot = *self.tree.slot(in_file);
        if !self.is_selected(vm) || !slot.is_selected() {
            return;
        }
        let is_ours = state == VmState::Host && self.ends_in_profiler(slot.stack);
        let state = if is_ours { VmState::Profiler } else { state };
        let (recording, time) =
            (&mut self.profile.recording, CpuTime { samples: 1, nanos: cpu_nanos });
        recording.cpu += time;
        recording.cpu_by_state[state as usize] += time;
        recording.threads.entry(thread).or_default().cpu += time;
        if slot.has_unknown_frame() {
            recording.unknown_cpu += time;
        }
        if let Some(vm) = vm {
            self.vm(vm).cpu += time;
        }
        let place = self.open(vm.unwrap_or(NO_VM));
        let account = self.heaps.open[place].account(self.tree.slot(in_file));
        account.weights[Metric::Cpu] += Estimate::of_cpu_sample(cpu_nanos);
        self.heaps.scope.of_labels(slot.labels)[Metric::Cpu] += Estimate::of_cpu_sample(cpu_nanos);
        if let Some(observer) = &mut self.heaps.scope.observer {
            let (ThreadKey { process, id: thread }, stack) = (thread, slot.stack);
            let nanos = self.reading.clock;
            observer.sample(CpuSample { nanos, process, thread, vm, state, stack, cpu_nanos });
        }
    }

    fn ends_in_profiler(&self, stack: StackId) -> bool {
        let stacks = &self.tree.stacks;
        let leaf = stacks.frames(stack).next().map(|leaf| stacks.function(leaf.function));
        matches!(leaf, Some(Function::Marker(Marker::Profiler)))
    }
}

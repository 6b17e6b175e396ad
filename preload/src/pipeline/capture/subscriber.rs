//! Chooses the events of a capture.

use super::spans;
use crate::pipeline::coverage::Told;
use ljprof_core::snapshot::Origins;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

use ljprof_core::event::{Arrival, Block, ChunkLoad, Event, Interval, StackId, VmId};
use ljprof_core::jit::{Counts, Settings};
use ljprof_core::luajit::trace::aborts::{Kind, Setback};
use ljprof_core::stacks::{Renumbering, Stacks};

use super::live_blocks::BlocksByVm;
use super::native_blocks::NativeBlocks;
use super::resident::Resident;
use super::thinning::{BlockThinning, CpuThinning, own_interval};
use crate::pipeline::aborts;
use crate::pipeline::gc_cycles::{GcReport, Milestone};
use crate::pipeline::recording::{NativeCall, Output, Subscriber};
use crate::pipeline::records::{CpuTick, Record, Span};

#[derive(Default)]
pub struct CaptureSubscriber {
    cpu: CpuThinning,
    memory: BlockThinning,
    blocks: BlocksByVm,
    native: NativeBlocks,
    resident: Resident,
    /// The open VMs that it has seen from their start.
    whole_vms: BTreeSet<VmId>,
    coverage: Told,
}

impl Subscriber for CaptureSubscriber {
    fn vm_opened(&mut self, output: &mut Output, vm: VmId, version: &[u8], is_late: bool) {
        output.note(&Event::VmStarted { vm, version: version.into(), late: is_late });
        if !is_late {
            self.whole_vms.insert(vm);
        } else if self.whole_vms.contains(&vm) && output.dropped.memory_events == 0 {
            output.note(&Event::Continued { vm });
        }
    }

    fn vm_closed(&mut self, output: &mut Output, vm: VmId) {
        self.whole_vms.remove(&vm);
        self.blocks.forget(vm);
        output.note(&Event::VmClosed { vm });
    }

    fn chunk_loaded(&mut self, output: &mut Output, load: &ChunkLoad) {
        output.note(&Event::ChunkLoaded(load.clone()));
    }

    fn of_thread(&mut self, output: &mut Output, event: &Event) {
        if output.terms.options.cpu {
            output.note(event);
        }
    }

    fn thread_ended(&mut self, thread: u32) {
        self.cpu.forget(thread);
    }

    fn cpu(
        &mut self,
        output: &mut Output,
        thread: u32,
        period: u64,
        record: Record,
        stacks: &Stacks,
    ) {
        let Record::Cpu(CpuTick { vm, state, stack, time, nanos, .. }) = record else { return };
        let nanos =
            output.terms.period().and_then(|own| self.cpu.weigh(thread, nanos, own, period));
        let Some(nanos) = nanos.filter(|_| output.file.covers_cpu_time(time)) else { return };
        let is_kept = !output.is_congested();
        if is_kept {
            output.file.set_clock(time);
        }
        output.samples(1, stack, stacks, |stack| Event::Sample { thread, vm, state, stack, nanos });
        if is_kept && vm.is_some() {
            output.saw_lua();
        }
    }

    fn span(&mut self, output: &mut Output, thread: u32, span: Span, stacks: &Stacks) {
        spans::record(output, thread, span, stacks);
    }

    fn catch_up(&mut self, output: &mut Output) {
        while let Some(event) = self.coverage.news() {
            output.note(&event);
        }
        self.resident.follow(output);
    }

    fn last_look(&mut self, output: &mut Output) {
        self.resident.last_look(output);
    }

    fn native(&mut self, output: &mut Output, call: NativeCall, stacks: &Stacks) {
        self.native.record(output, call, stacks);
    }

    fn memory(
        &mut self,
        output: &mut Output,
        vm: VmId,
        interval: u64,
        records: &[Record],
        stacks: &Stacks,
    ) {
        let own = match output.terms.memory() {
            None => return,
            Some(Interval::All) => {
                self.blocks.of(vm).follow(records);
                return output.all_calls(vm, records, stacks);
            }
            Some(own) => own,
        };
        let is_budgeted = output.governor.is_some();
        let (own, doublings) = own_interval(output, own, interval);
        for &record in records {
            let (freed, made) = match record {
                Record::Alloc { stack, block, is_sampled: true } => (None, Some((stack, block))),
                Record::Realloc { stack, old, new, sampled } => {
                    (Some(old), sampled.new.then_some((stack, new)))
                }
                Record::Free { block, was_sampled: true, .. } => (Some(block), None),
                Record::OutOfMemory { stack, size } => {
                    output.out_of_memory(vm, stack, size, stacks);
                    continue;
                }
                _ => continue,
            };
            if let Some(block) = freed.filter(|&block| self.blocks.of(vm).remove_sampled(block)) {
                output.memory(StackId::EMPTY, stacks, |stack| Event::Free { vm, stack, block });
            }
            let is_kept = |&(_, Block { size, .. }): &_| self.memory.keeps(size, own, interval);
            if let Some((stack, block)) = made.filter(is_kept) {
                self.blocks.of(vm).insert_sampled(block, stack, doublings);
                let arrival = Arrival::Allocated;
                output.memory(stack, stacks, |stack| match is_budgeted {
                    true => Event::BudgetedBlock { vm, stack, block, doublings, arrival },
                    false => Event::Alloc { vm, stack, block },
                });
            }
        }
    }

    fn gc(&mut self, output: &mut Output, vm: VmId, report: &GcReport) {
        if !output.terms.options.memory {
            return;
        }
        report.milestones.iter().for_each(|&milestone| self.blocks.of(vm).pass(milestone));
        if output.is_congested() {
            return;
        }
        output.file.set_clock(report.time);
        for milestone in &report.milestones {
            output.note(&match milestone {
                Milestone::Marked => Event::Marked { vm },
                Milestone::Swept => Event::Swept { vm },
            });
        }
        output.note(&Event::Heap { vm, bytes: report.bytes });
    }

    fn compiler(
        &mut self,
        output: &mut Output,
        vm: VmId,
        status: (Counts, Settings),
        is_earlier: bool,
    ) {
        if output.terms.options.cpu && !output.is_congested() {
            output.note(&Event::Compiler { vm, is_earlier, status: Box::new(status) });
        }
    }

    fn setback(
        &mut self,
        output: &mut Output,
        vm: VmId,
        setback: &Setback,
        count: u32,
        stacks: &mut Stacks,
    ) {
        if output.terms.options.cpu && !output.is_congested() {
            let [start, stack] =
                aborts::stacks_of(setback, stacks).map(|stack| output.file.stack(stack, stacks));
            output.note(&match setback.kind {
                Kind::Abort(reason) => Event::TraceAborted {
                    vm,
                    start,
                    stack,
                    reason: reason.as_bytes().into(),
                    count,
                },
                Kind::Barrier(barrier) => Event::Barrier { vm, barrier, start, stack, count },
            });
        }
    }

    fn origins(&mut self, output: &Output, stacks: &Stacks) -> Option<Origins> {
        let interval = output.terms.options.memory.then_some(output.terms.options.interval)?;
        let (mut renumbering, mut blocks) = (Renumbering::new(stacks), FxHashMap::default());
        for (_, of_vm) in self.blocks.each() {
            for (Block { address, size }, stack, doublings, _) in of_vm.iter() {
                let bytes = size as f64 / interval.doubled(doublings).chance(size.max(1));
                // Labels can hold the program's data.
                blocks.insert(
                    address,
                    (size, renumbering.stack(stacks.split_labels(stack).0), bytes.round() as u64),
                );
            }
        }
        Some(Origins { stacks: renumbering.finish(), blocks })
    }

    /// Gives the new file the blocks that are still live.
    fn rotated(&mut self, output: &mut Output, stacks: &Stacks) {
        self.coverage = Told::default();
        self.resident.carry_over(output);
        self.catch_up(output);
        self.native.carry_over(output, stacks);
        let is_budgeted = output.governor.is_some();
        for (vm, blocks) in self.blocks.each() {
            for (block, stack, doublings, retained) in blocks.iter() {
                let arrival = if retained { Arrival::Retained } else { Arrival::Carried };
                output.memory(stack, stacks, |stack| match is_budgeted {
                    true => Event::BudgetedBlock { vm, stack, block, doublings, arrival },
                    false => Event::Carried { vm, stack, block, retained },
                });
            }
        }
    }

    fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.blocks.each().for_each(|(_, blocks)| blocks.renumber(renumbering));
        self.native.renumber(renumbering);
    }
}

//! The frames that a running trace inlines. Signal-safe.

use ljprof_core::jit::Lines;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Trace;
use ljprof_core::luajit::trace::{Query, Subject};
use ljprof_core::luajit::walk::RawFrame;

use crate::registry::threads;
use crate::registry::vms::{Code, Vm};
use crate::sys::clock;

/// Aligns the trace, if this is its first sample.
pub fn frames<'a, M: Memory>(
    vm: &Vm,
    notes: &'a Code,
    memory: &M,
    trace: &Trace,
    address: u64,
) -> Option<impl Iterator<Item = RawFrame> + use<'a, M>> {
    let (heap, compiler) = (vm.heap(memory), vm.build.compiler.as_ref()?);
    // The pipeline's thread has no record, and may not look at what the VM's own one changes.
    let has_budget = threads::current().is_none() || !vm.needs_all_lines.get();
    let query = Query {
        vm: Subject { heap, compiler, global: vm.global },
        slot: vm.slot,
        trace,
        address,
        clock: has_budget.then_some(clock::now),
    };
    unseen(|| notes.traces.frames(&query))
}

#[cold]
pub fn why_unknown(notes: &Code, number: u32) -> Lines {
    unseen(|| notes.traces.why_unknown(number))
}

/// A tick that came meanwhile would find the tables taken.
fn unseen<T>(work: impl FnOnce() -> T) -> T {
    match threads::current() {
        Some(thread) => thread.unseen(work),
        None => work(),
    }
}

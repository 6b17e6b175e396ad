//! The frames that a running trace inlines. Signal-safe.

use ljprof_core::jit::Lines;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::heap::Trace;
use ljprof_core::luajit::trace::{Query, Subject};
use ljprof_core::luajit::walk::RawFrame;

use crate::registry::threads::{self, Thread};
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
    let query = Query {
        vm: Subject { heap, compiler, global: vm.global },
        slot: vm.slot,
        trace,
        address,
        clock: (!vm.needs_all_lines.get()).then_some(clock::now),
    };
    // A tick that came meanwhile would find the tables taken.
    threads::current()?.unseen(|| notes.traces.frames(&query))
}

#[cold]
pub fn why_unknown(notes: &Code, number: u32) -> Lines {
    let why = |thread: &Thread| thread.unseen(|| notes.traces.why_unknown(number));
    threads::current().map_or(Lines::Unknown, why)
}

//! Times the collections that a program asks for.

use std::cell::RefCell;

use ljprof_core::latency::PauseCause;
use ljprof_core::luajit::walk::{self, Start};

use super::chooser::Chooser;
use super::spans::{self, Moment};
use crate::pipeline::records::SpanKind;
use crate::registry::context::InVm;
use crate::registry::tasks::UNTIMED;
use crate::registry::threads::Thread;

struct Pauses(RefCell<Chooser>);

pub fn begin() -> u64 {
    Moment::take().now
}

/// Within the call that has asked.
pub fn end(thread: &Thread, in_vm: InVm, began: u64) -> Option<()> {
    let moment = Moment::take();
    (began != UNTIMED && moment.now != UNTIMED).then_some(())?;
    let span = moment.span_from(began);
    let make = || thread.run(|| thread.attached.add(Box::new(Pauses(Chooser::new(began).into()))));
    let Pauses(chooser) = thread.attached.get().or_else(make)?;
    let weight = chooser.try_borrow_mut().ok()?.weigh(span.end - span.start, span.end)?;
    spans::report(thread, in_vm, |stacks, view, frames, registers| {
        let outcome = walk::walk(view, Start::Called { registers, cframe: 0 }, true, frames);
        if let Some(vm) = outcome.vm.and_then(|slot| view.vm_at(slot)) {
            stacks.send(view, frames);
            stacks.label(view, &thread.tasks, thread.tasks.current(), outcome);
            let kind = SpanKind::Pause { cause: PauseCause::Requested, weight };
            stacks.records.span(Some(vm.id), span, kind);
        }
    });
    Some(())
}

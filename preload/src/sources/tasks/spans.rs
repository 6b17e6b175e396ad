//! Times the runs and the waits of tasks, on their own thread.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use ljprof_core::latency::{SHORTEST_STALL_NANOS, StallKind, WaitKind};
use ljprof_core::luajit::walk::{Frames, Outcome, Registers};

use super::chooser::Chooser;
use crate::pipeline::PIPELINE;
use crate::pipeline::records::SpanKind;
use crate::registry::context::InVm;
use crate::registry::tasks::{Suspension, UNTIMED};
use crate::registry::threads::Thread;
use crate::sources::cpu;
use crate::sources::stacks::{StackSender, View};
use crate::sys::clock;

#[derive(Clone, Copy)]
pub struct Moment {
    /// [`UNTIMED`] while nothing is recorded.
    pub now: u64,
    timed_since: u64,
    has_waits: bool,
}

impl Moment {
    #[inline(always)]
    pub fn take() -> Self {
        let timing = PIPELINE.get().map(|pipeline| &pipeline.timing);
        match timing.map(|it| (it.since.load(Relaxed), it.has_waits.load(Relaxed))) {
            None | Some((0, _)) => Self { now: UNTIMED, timed_since: UNTIMED, has_waits: false },
            Some((timed_since, has_waits)) => Self { now: clock::now(), timed_since, has_waits },
        }
    }

    /// The part of a span that is recorded.
    #[inline(always)]
    pub fn span_from(self, since: u64) -> Range<u64> {
        since.max(self.timed_since).min(self.now)..self.now
    }
}

/// Ends the current task's run, and begins the next one's if there is one.
#[inline(always)]
pub fn switch_run(thread: &Thread, in_vm: InVm, moment: Moment, has_next: bool) {
    let since = thread.tasks.run_since.load(Relaxed);
    let span = moment.span_from(since);
    if since != 0 && span.end - span.start >= SHORTEST_STALL_NANOS {
        report_run(thread, in_vm, span);
    }
    // Last, since the pipeline then forgets the samples of the run that it has not heard of.
    thread.tasks.run_since.store(if has_next { moment.now } else { 0 }, Release);
}

#[cold]
fn report_run(thread: &Thread, in_vm: InVm, span: Range<u64>) {
    report(thread, in_vm, |stacks, view, _, _| {
        stacks.send(view, &[]);
        stacks.label(view, &thread.tasks, thread.tasks.current(), Outcome::IN_HOST);
        let kind = SpanKind::Run { kind: StallKind::Unseen, cpu_nanos: 0, is_open: false };
        stacks.records.span(None, span, kind);
    });
}

pub struct Waits {
    /// One for requests, so that they do not share with all that runs in the background.
    choosers: [Chooser; 2],
}

impl Waits {
    pub fn new() -> Self {
        Self { choosers: [0, 1].map(|index| Chooser::new(clock::now() + index)) }
    }

    /// Its stack must be as it was when it began.
    #[inline(always)]
    pub fn end(&mut self, thread: &Thread, in_vm: InVm, suspension: &Suspension, moment: Moment) {
        if !moment.has_waits {
            return suspension.since.store(0, Relaxed);
        }
        let since = suspension.since.swap(0, SeqCst);
        let span = moment.span_from(since);
        let is_request = suspension.task().is_some_and(|task| task.serial() != 0);
        let chooser = &mut self.choosers[usize::from(is_request)];
        if since != 0
            && let Some(weight) = chooser.weigh(span.end - span.start, span.end)
        {
            report_wait(thread, in_vm, suspension, span, weight);
        }
    }
}

#[cold]
fn report_wait(
    thread: &Thread,
    in_vm: InVm,
    suspension: &Suspension,
    span: Range<u64>,
    weight: u32,
) {
    report(thread, in_vm, |stacks, view, frames, _| {
        if let Some(vm) = stacks.send_suspended(view, frames, &thread.tasks, suspension) {
            let began = Some(suspension.began()).filter(|&it| it != UNTIMED).unwrap_or(0);
            let kind = SpanKind::Wait { kind: WaitKind::Suspended, began, weight, is_open: false };
            stacks.records.span(Some(vm), span, kind);
        }
    });
}

/// Runs `send` on our own stack. It gets the registers with which the host's was left.
#[inline(always)]
pub fn report(
    thread: &Thread,
    in_vm: InVm,
    send: impl FnOnce(&mut StackSender, &View, &mut Frames, Registers),
) {
    thread.detour(in_vm, |context| {
        cpu::between_ticks(thread, |stacks, workspace| {
            workspace.pages.doubt();
            let view = View::new(&workspace.pages, &workspace.unwinding, Some(context.walking()));
            send(stacks, &view, &mut workspace.frames, context.caller);
        });
    });
}

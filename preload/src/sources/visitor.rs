//! Walks the stacks of what waits, on the pipeline's thread, while the host's may run.

use ljprof_core::luajit::arch;
use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use ljprof_core::latency::WaitKind;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::walk::{self, Frames, Machine, NativeFrame, Registers, Start, Step};

use super::stacks::{StackSender, View};
use crate::pipeline::records::{RecordWriter, SpanKind};
use crate::pipeline::{Activity, TaskControl};
use crate::registry::objects::Unwinder;
use crate::registry::tasks::{Suspension, Tasks, UNTIMED};
use crate::registry::visits;
use crate::sys::pages::Pages;

pub struct Visited(pub Arc<Tasks>);

struct Visitor {
    stacks: StackSender,
    frames: Box<Frames>,
    pages: Pages,
    unwinding: RefCell<Unwinder>,
}

impl TaskControl for Visited {
    fn thread(&self) -> Option<u32> {
        Some(self.0.thread.load(Relaxed)).filter(|&id| id != 0)
    }

    fn activity(&self) -> Activity {
        match (self.0.has_loop.load(Relaxed), self.0.run_since.load(Acquire)) {
            (false, _) => Activity::NoLoop,
            (true, 0) => Activity::InLoop,
            (true, since) => Activity::InTask { since },
        }
    }

    fn new_visitor(&self, records: RecordWriter) -> Option<Box<dyn Any + Send>> {
        let (pages, readable) = (Pages::copying(), 0_u64);
        pages.u64(&raw const readable as u64)?;
        let (frames, unwinding) = (Box::default(), Unwinder::new().into());
        Some(Box::new(Visitor { stacks: StackSender::new(records), frames, pages, unwinding }))
    }

    fn send_blocked(
        &self,
        visitor: &mut dyn Any,
        registers: Registers,
        is_still: &dyn Fn() -> bool,
    ) {
        let Some(Visitor { stacks, frames, pages, unwinding }) = visitor.downcast_mut() else {
            return;
        };
        pages.forget();
        visits::visit(|walking| {
            // Only so are the libraries on its stack sure to be loaded.
            is_still().then_some(())?;
            let view = View::new(pages, unwinding, Some(walking));
            let registers =
                Registers { fp: frame_pointer(&view, registers).unwrap_or(0), ..registers };
            let outcome =
                walk::walk(&view, Start::Waiting(NativeFrame::new(registers, true)), true, frames);
            stacks.send(&view, frames);
            stacks.labels.forget();
            stacks.label(&view, &self.0, self.0.current(), outcome);
            let vm = outcome.vm.and_then(|slot| view.vm_at(slot)).map(|vm| vm.id);
            let kind =
                SpanKind::Wait { kind: WaitKind::Blocked, began: 0, weight: 1, is_open: false };
            is_still().then(|| stacks.records.span(vm, 0..0, kind))
        });
    }

    fn send_open_waits(
        &self,
        visitor: &mut dyn Any,
        until: u64,
        go_on: &mut dyn FnMut() -> bool,
    ) -> u64 {
        let Some(visitor) = visitor.downcast_mut::<Visitor>() else { return 0 };
        visitor.pages.forget();
        let mut open =
            self.0.suspensions().filter(|it| (1..until).contains(&it.since.load(Relaxed)));
        for suspension in open.by_ref() {
            visitor.send_open(&self.0, suspension, until);
            if !go_on() {
                break;
            }
        }
        open.count() as u64
    }
}

impl Visitor {
    /// The copies of its pages are good, since they were all made after it had begun to wait.
    fn send_open(&mut self, tasks: &Tasks, suspension: &Suspension, until: u64) -> Option<()> {
        visits::visit(|walking| {
            let since =
                Some(suspension.since.load(Acquire)).filter(|it| (1..until).contains(it))?;
            let view = View::new(&self.pages, &self.unwinding, Some(walking));
            self.stacks.labels.forget();
            let vm = self.stacks.send_suspended(&view, &mut self.frames, tasks, suspension)?;
            let began = Some(suspension.began()).filter(|&it| it != UNTIMED).unwrap_or(0);
            // If it has gone on meanwhile, its own thread has reported all of it.
            suspension.since.compare_exchange(since, until, SeqCst, Relaxed).ok()?;
            let kind =
                SpanKind::Wait { kind: WaitKind::Suspended, began, weight: 1, is_open: true };
            self.stacks.records.span(Some(vm), since..until, kind);
            Some(())
        })?
    }
}

/// The kernel does not tell it. It belongs to the first frame that cannot be unwound without it.
fn frame_pointer(view: &View, registers: Registers) -> Option<u64> {
    const MOST_FRAMES: usize = 32;
    let mut frame = NativeFrame::new(registers, true);
    for _ in 0..MOST_FRAMES {
        let before = frame;
        if !matches!(view.step(view, &mut frame), Step::Caller) {
            let function =
                view.objects()?.find(before.address())?.function_start(before.address(), view)?;
            return arch::frame_pointer_of(view, before.registers.sp, function);
        }
        // A callee has saved it, and the walk finds it there.
        (frame.registers.fp == 0).then_some(())?;
    }
    None
}

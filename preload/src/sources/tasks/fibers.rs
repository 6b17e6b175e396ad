//! Follows the fibers of one thread, each known by its address.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::labels;
use ljprof_core::luajit::walk::Registers;
use rustc_hash::FxHashMap;

use super::spans::{self, Moment, Waits};
use crate::registry::context::InVm;
use crate::registry::tasks::{Place, Suspension, Task};
use crate::registry::threads::Thread;

#[derive(Clone, Copy)]
struct Fiber {
    task: &'static Task,
    suspension: &'static Suspension,
}

struct Fibers {
    /// All that have been made. The scheduler is not, and runs on the thread's own stack.
    by_address: FxHashMap<u64, Fiber>,
    /// 0 unless we have come late, and it has to be told from those.
    scheduler: u64,
    running: Option<Fiber>,
    waits: Waits,
}

fn with<T>(thread: &Thread, work: impl FnOnce(&mut Fibers) -> T) -> Option<T> {
    Some(work(&mut *thread.inherited.get::<RefCell<Fibers>>()?.try_borrow_mut().ok()?))
}

/// A dead fiber's address is used again. Allocates.
pub fn made(thread: &Thread, address: u64, name: &[u8]) {
    let tasks = &thread.tasks;
    begin(thread);
    with(thread, |fibers| {
        let make = || Fiber { task: Box::leak(Box::default()), suspension: tasks.new_suspension() };
        let Fiber { task, suspension } = *fibers.by_address.entry(address).or_insert_with(make);
        suspension.since.store(0, Relaxed);
        tasks.reset(task, false);
        tasks.set_role(task, labels::FIBER, name);
        // Those of a pool are made by the scheduler.
        task.is_single_use.store(fibers.running.is_some(), Relaxed);
    });
}

/// Whether it is one that [`made`] has been told of, or the scheduler.
#[inline(always)]
pub fn is_known(thread: &Thread, address: u64) -> bool {
    with(thread, |fibers| address == fibers.scheduler || fibers.by_address.contains_key(&address))
        == Some(true)
}

pub fn scheduler(thread: &Thread) -> Option<u64> {
    with(thread, |fibers| fibers.scheduler).filter(|&it| it != 0)
}

/// Allocates.
pub fn set_scheduler(thread: &Thread, address: u64) {
    begin(thread);
    with(thread, |fibers| fibers.scheduler = address);
}

/// As `made`, for a fiber that is older than we are, and so may be one of a pool.
pub fn met(thread: &Thread, address: u64, name: &[u8]) {
    made(thread, address, name);
    with(thread, |fibers| {
        fibers.by_address.get(&address).map(|it| it.task.is_single_use.store(false, Relaxed))
    });
}

fn begin(thread: &Thread) {
    let new = || Fibers {
        by_address: FxHashMap::default(),
        scheduler: 0,
        running: None,
        waits: Waits::new(),
    };
    thread.inherited.get_or_make(|| Box::new(RefCell::new(new())));
}

pub fn renamed(thread: &Thread, address: u64, name: &[u8]) {
    if let Some(Some(fiber)) = with(thread, |fibers| fibers.by_address.get(&address).copied()) {
        thread.tasks.set_role(fiber.task, labels::FIBER, name);
    }
}

/// The running fiber is about to stop, with these registers. `mark` lies on its stack, and lasts
/// until it goes on.
#[inline(always)]
pub fn switch(thread: &Thread, in_vm: InVm, next: u64, registers: Registers, mark: &Cell<u64>) {
    with(thread, |fibers| {
        let (next, moment) = (fibers.by_address.get(&next).copied(), Moment::take());
        thread.tasks.has_loop.store(true, Relaxed);
        spans::switch_run(thread, in_vm, moment, next.is_some());
        if let Some(Fiber { task, suspension }) = std::mem::replace(&mut fibers.running, next) {
            mark.set(std::ptr::from_ref(task) as u64);
            suspension.begin(
                task,
                Place::Stack { registers, mark: mark.as_ptr() as u64 },
                moment.now,
            );
        }
        if let Some(next) = next {
            fibers.waits.end(thread, in_vm, next.suspension, moment);
        }
        thread.tasks.set_current(next.map(|next| next.task));
    });
}

/// The running fiber begins to serve a call of this procedure, or with none has done so.
pub fn serve(thread: &Thread, procedure: Option<&[u8]>) {
    let Some(task) = thread.tasks.current() else { return };
    thread.tasks.reset(task, procedure.is_some());
    procedure.inspect(|name| thread.tasks.name_request(task, labels::PROCEDURE, name));
}

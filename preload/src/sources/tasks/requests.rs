//! Follows the requests of a server that runs them in coroutines, each known by its address.
//! It runs on the host's stack, and changes to ours only to allocate or to walk.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::labels;
use rustc_hash::FxHashMap;

use super::own_labels;
use super::spans::{self, Moment, Waits};
use crate::registry::context::InVm;
use crate::registry::coroutines;
use crate::registry::tasks::{Place, Suspension, Task};
use crate::registry::threads::Thread;
use crate::registry::vms::Vm;

struct Request {
    task: &'static Task,
    /// What the server names when it ends the request's coroutines, or 0 if it has none.
    context: u64,
    /// How many of its handlers are running, one within another.
    depth: u32,
    /// By coroutine.
    waiting: Vec<(u64, &'static Suspension)>,
}

struct Requests {
    by_address: FxHashMap<u64, Request>,
    /// Their addresses.
    by_context: FxHashMap<u64, u64>,
    /// Each has room for all that have been made.
    spares: Vec<Request>,
    spare_suspensions: Vec<&'static Suspension>,
    suspensions: usize,
    running: Handler,
    waits: Waits,
}

/// One call of a request's Lua code.
#[derive(Clone, Copy, Default)]
pub struct Handler {
    request: u64,
    phase: &'static [u8],
    task: Option<&'static Task>,
    last_resumed: u64,
    has_yielded: bool,
}

pub struct Entry<'a> {
    pub request: u64,
    /// 0 in a phase that cannot yield.
    pub context: u64,
    pub phase: &'static [u8],
    pub uri: &'a [u8],
}

fn with<T>(thread: &Thread, work: impl FnOnce(&mut Requests) -> Option<T>) -> Option<T> {
    work(&mut *thread.inherited.get::<RefCell<Requests>>()?.try_borrow_mut().ok()?)
}

/// Gives the handler that this one runs within, for [`leave`].
pub fn enter(thread: &Thread, in_vm: InVm, entry: Entry) -> Option<Handler> {
    let tasks = &thread.tasks;
    if thread.inherited.get::<RefCell<Requests>>().is_none() {
        thread.run(|| thread.inherited.add(Box::new(RefCell::new(Requests::new()))))?;
    }
    with(thread, |requests| {
        if !requests.has_room() {
            thread.run(|| requests.make_room())?;
        }
        let Requests { by_address, by_context, spares, .. } = requests;
        let request = match by_address.get_mut(&entry.request) {
            Some(request) => request,
            None => {
                let request = spares.pop()?;
                tasks.reset(request.task, true);
                by_address.entry(entry.request).or_insert(request)
            }
        };
        if entry.context != 0 && entry.context != request.context {
            by_context.remove(&std::mem::replace(&mut request.context, entry.context));
            by_context.insert(entry.context, entry.request);
        }
        request.depth += 1;
        let task = request.task;
        tasks.set_role(task, labels::PHASE, entry.phase);
        if !entry.uri.is_empty() {
            tasks.name_request(task, labels::URI, entry.uri);
        }
        let handler = Handler {
            request: entry.request,
            phase: entry.phase,
            task: Some(task),
            ..Handler::default()
        };
        let outer = std::mem::replace(&mut requests.running, handler);
        if outer.task.is_none() {
            tasks.has_loop.store(true, Relaxed);
            spans::switch_run(thread, in_vm, Moment::take(), true);
        }
        tasks.set_current(Some(task));
        Some(outer)
    })
}

/// `is_unfinished` if the server has more to do for the request. Only then is a yield a wait, since
/// generators, `ngx.exit` and the start of a light thread all yield too.
pub fn leave(thread: &Thread, in_vm: InVm, outer: Handler, is_unfinished: bool) {
    with(thread, |requests| {
        let (handler, moment) = (std::mem::replace(&mut requests.running, outer), Moment::take());
        match outer.task {
            Some(task) => thread.tasks.set_role(task, labels::PHASE, outer.phase),
            None => spans::switch_run(thread, in_vm, moment, false),
        }
        thread.tasks.set_current(outer.task);
        let request = requests.by_address.get_mut(&handler.request)?;
        request.depth -= 1;
        if request.context == 0 {
            return requests.release_if_over(handler.request);
        }
        (is_unfinished && handler.has_yielded).then_some(())?;
        let (spares, waiting) = (&mut requests.spare_suspensions, &mut request.waiting);
        if spares.is_empty() || waiting.len() == waiting.capacity() {
            thread.run(|| {
                waiting.reserve(1);
                if spares.is_empty() {
                    requests.suspensions += 1;
                    spares.reserve(requests.suspensions);
                    spares.push(thread.tasks.new_suspension());
                }
            })?;
        }
        let suspension = spares.pop()?;
        suspension.begin(request.task, Place::Coroutine(handler.last_resumed), moment.now);
        waiting.push((handler.last_resumed, suspension));
        Some(())
    });
}

pub fn is_in_handler(thread: &Thread) -> bool {
    thread.tasks.current().is_some() && thread.inherited.get::<RefCell<Requests>>().is_some()
}

/// `fresh` gives the coroutine's VM, if it has yet to start.
pub fn before_resume<'a>(
    thread: &Thread,
    in_vm: InVm,
    coroutine: u64,
    fresh: impl FnOnce() -> Option<&'a Vm>,
) {
    with(thread, |requests| {
        let Handler { request, task, last_resumed, .. } = requests.running;
        requests.running.last_resumed = coroutine;
        requests.end_waits(thread, in_vm, request, |waiting| waiting == coroutine);
        let (vm, parent) = (fresh()?, Some(last_resumed).filter(|&it| it != 0));
        if parent.is_none() {
            task?.root.store(coroutine, Relaxed);
        }
        // The server keeps coroutines for later requests, and makes them all from its main one.
        coroutines::are_labelled().then_some(())?;
        thread.run_exclusive(|exclusive| {
            own_labels::inherit((vm, &thread.tasks), exclusive, parent, coroutine)
        })
    });
}

pub fn after_resume(thread: &Thread, has_yielded: bool) {
    with(thread, |requests| {
        Some(std::mem::replace(&mut requests.running.has_yielded, has_yielded))
    });
}

/// The server is about to kill those of a request's coroutines.
pub fn kill(
    thread: &Thread,
    in_vm: InVm,
    request: u64,
    is_killed: impl Fn(u64) -> bool,
) -> Option<()> {
    with(thread, |requests| requests.end_waits(thread, in_vm, request, is_killed))
}

/// It is about to kill them all.
pub fn clean_up(thread: &Thread, in_vm: InVm, context: u64) -> Option<()> {
    with(thread, |requests| {
        let address = requests.by_context.remove(&context)?;
        requests.end_waits(thread, in_vm, address, |_| true);
        requests.by_address.get_mut(&address)?.context = 0;
        requests.release_if_over(address)
    })
}

impl Requests {
    fn new() -> Self {
        let (by_address, by_context, spares, spare_suspensions, running) = Default::default();
        Self {
            by_address,
            by_context,
            spares,
            spare_suspensions,
            suspensions: 0,
            running,
            waits: Waits::new(),
        }
    }

    fn has_room(&self) -> bool {
        !self.spares.is_empty()
            && self.by_address.len() < self.by_address.capacity()
            && self.by_context.len() < self.by_context.capacity()
    }

    fn make_room(&mut self) {
        self.by_address.reserve(1);
        self.by_context.reserve(1);
        if self.spares.is_empty() {
            self.spares.reserve(self.by_address.len() + 1);
            let task = Box::leak(Box::default());
            self.spares.push(Request { task, context: 0, depth: 0, waiting: Vec::new() });
        }
    }

    fn end_waits(
        &mut self,
        thread: &Thread,
        in_vm: InVm,
        request: u64,
        is_chosen: impl Fn(u64) -> bool,
    ) -> Option<()> {
        let waiting = &mut self.by_address.get_mut(&request)?.waiting;
        for (_, suspension) in waiting.extract_if(.., |(coroutine, _)| is_chosen(*coroutine)) {
            self.waits.end(thread, in_vm, suspension, Moment::take());
            self.spare_suspensions.push(suspension);
        }
        Some(())
    }

    fn release_if_over(&mut self, address: u64) -> Option<()> {
        (self.by_address.get(&address)?.depth == 0).then_some(())?;
        self.spares.push(self.by_address.remove(&address)?);
        Some(())
    }
}

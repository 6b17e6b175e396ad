//! Follows the requests of a server that runs them in coroutines, each known by its address.
//! It runs on the host's stack, and changes to ours only to allocate or to walk.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use ljprof_core::labels;

use super::live::Live;
use super::own_labels;
use super::spans::{self, Moment, Waits};
use crate::registry::context::InVm;
use crate::registry::coroutines;
use crate::registry::tasks::{Place, Suspension, Task};
use crate::registry::threads::Thread;
use crate::registry::vms::Vm;

struct Requests {
    live: Live,
    /// It has room for all that have been made.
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

#[inline(always)]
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
        if !requests.live.has_room() {
            thread.run(|| requests.live.make_room())?;
        }
        let (request, is_new) = requests.live.get_or_begin(entry.request, entry.context)?;
        let (task, uri) = (request.task, (entry.uri.as_ptr() as usize, entry.uri.len()));
        if is_new {
            tasks.reset(task, true);
        }
        request.depth += 1;
        request.set_phase(tasks, entry.phase);
        // A request's texts stay where they are until it ends.
        if !entry.uri.is_empty() && std::mem::replace(&mut request.uri, uri) != uri {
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
            Some(_) => {
                _ = requests
                    .live
                    .get(outer.request)
                    .map(|it| it.set_phase(&thread.tasks, outer.phase))
            }
            None => spans::switch_run(thread, in_vm, moment, false),
        }
        thread.tasks.set_current(outer.task);
        let request = requests.live.get(handler.request)?;
        request.depth -= 1;
        if request.context == 0 {
            return requests.live.release_if_over(handler.request);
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
        let address = requests.live.forget_context(context)?;
        requests.end_waits(thread, in_vm, address, |_| true);
        requests.live.release_if_over(address)
    })
}

impl Requests {
    fn new() -> Self {
        let (live, spare_suspensions, running) = Default::default();
        Self { live, spare_suspensions, suspensions: 0, running, waits: Waits::new() }
    }

    #[inline]
    fn end_waits(
        &mut self,
        thread: &Thread,
        in_vm: InVm,
        request: u64,
        is_chosen: impl Fn(u64) -> bool,
    ) -> Option<()> {
        let waiting = Some(&mut self.live.get(request)?.waiting).filter(|it| !it.is_empty())?;
        for (_, suspension) in waiting.extract_if(.., |(coroutine, _)| is_chosen(*coroutine)) {
            self.waits.end(thread, in_vm, suspension, Moment::take());
            self.spare_suspensions.push(suspension);
        }
        Some(())
    }
}

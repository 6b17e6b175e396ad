//! The state of one process. Each layer's part is made here, and a forked child gets all of them
//! anew, so nothing that a vanished thread held or left half-changed is ever used there.
//!
//! What describes the address space is not part of it, and holds in a child as it is: the patches,
//! the runtimes, the table of VMs and the host's signal actions.

use std::sync::atomic::AtomicBool;

use ljprof_core::settings::Options;
use once_cell::sync::OnceCell;

use super::last_thread::LastThread;
use crate::api::control::{Server, SharedListener};
use crate::api::tarantool::{PROFILERS, Profilers};
use crate::hooks::allocators::Allocators;
use crate::hooks::libc::signals;
use crate::hooks::state::{HOOKS, Hooks};
use crate::pipeline::{Launch, PIPELINE, Pipeline};
use crate::registry::objects::{OBJECTS, Objects};
use crate::sources::lifecycle;
use crate::sources::native_heap::{NATIVE_HEAP, NativeHeap};
use crate::sys::current::Current;
use crate::sys::process::{PROCESS, Process, Startup};
use crate::sys::{log, task_limits};

pub static SESSION: Current<Session> = Current::none();

pub struct Session {
    pub process: Process,
    pub pipeline: Pipeline,
    /// Whether the files have been completed, as the process exits.
    pub has_finished: AtomicBool,
    objects: Objects,
    hooks: Hooks,
    profilers: Profilers,
    native_heap: NativeHeap,
    listener: SharedListener,
    last_thread: LastThread,
    launched: OnceCell<()>,
}

impl Session {
    /// For a process that has none. It has no threads until `launch`.
    pub fn start(startup: &'static Startup, hooks: Hooks) -> &'static Self {
        Self::publish(Process::new(startup, false), Objects::default(), hooks)
    }

    /// Takes the place of `self`, the parent's.
    ///
    /// # Safety
    /// This must be the only thread of a forked child.
    pub unsafe fn succeed(&self) -> &'static Self {
        let is_forked = self.process.is_forked || self.pipeline.is_running();
        let child = Self::publish(
            Process::new(self.process.startup, is_forked),
            Objects::inherit(&self.objects),
            Hooks::new(self.hooks.listener, self.hooks.origin),
        );
        signals::take_over(&self.hooks);
        self.listener.close_copy();
        // SAFETY: the caller vouches for it.
        unsafe { lifecycle::leave_parent() };
        child
    }

    fn publish(process: Process, objects: Objects, hooks: Hooks) -> &'static Self {
        let (pipeline, profilers, native_heap, listener, last_thread, launched, has_finished) =
            Default::default();
        let session: &Self = Box::leak(Box::new(Self {
            process,
            pipeline,
            objects,
            hooks,
            profilers,
            native_heap,
            listener,
            last_thread,
            launched,
            has_finished,
        }));
        PROCESS.publish(&session.process);
        PIPELINE.publish(&session.pipeline);
        OBJECTS.publish(&session.objects);
        HOOKS.publish(&session.hooks);
        PROFILERS.publish(&session.profilers);
        NATIVE_HEAP.publish(&session.native_heap);
        SESSION.publish(session);
        session.last_thread.watch_main();
        session
    }

    /// Starts our threads, and with `options` the process's own recording. Only the first call
    /// counts, and runs `then`.
    pub fn launch(&'static self, options: impl FnOnce() -> Option<Options>, then: impl FnOnce()) {
        self.launched.get_or_init(|| {
            if let Some(limit) = task_limits::in_the_way(self.process.is_forked) {
                return self.stay_out(limit);
            }
            self.pipeline.launch(Launch {
                first: options().map(|options| self.pipeline.process_plan(options)),
                is_after_fork: self.process.is_forked,
                allocators: Box::new(Allocators),
                companion: Box::new(Server::new(&self.listener)),
            });
            then();
            self.last_thread.wait_if_needed();
        });
    }

    fn stay_out(&self, limit: &str) {
        if !task_limits::was_told() {
            let who =
                if self.process.is_forked { "forked processes are" } else { "this process is" };
            log::warn!("{who} not profiled: {limit} leaves too few threads for the host; raise it");
        }
    }
}

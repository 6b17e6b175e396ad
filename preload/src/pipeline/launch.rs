//! Starts the pipeline's thread.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_channel::{bounded, unbounded};

use super::handle::Pipeline;
use super::plan::{self, Plan};
use super::worker::Worker;
use crate::sys::errno::describe;
use crate::sys::{background, failure};

/// How long the host waits for its file to be opened, so that it is named before the host speaks.
const START_PATIENCE: Duration = Duration::from_millis(200);
/// Most children of `fork` are about to `exec`, and need nothing of us.
const FORK_GRACE: Duration = Duration::from_millis(5);

pub struct Launch {
    pub first: Option<Plan>,
    pub is_after_fork: bool,
    /// Runs on the new thread once `first` has started, and so costs the host's nothing.
    pub then: Box<dyn FnOnce() + Send>,
}

impl Pipeline {
    pub fn launch(&'static self, Launch { mut first, is_after_fork, then }: Launch) {
        let (sender, inbox) = unbounded();
        let (started, answer) = bounded(1);
        // The rings hold what happens until the thread is up.
        let wants = first.iter().map(|plan| (&plan.terms, &*plan.subscriber));
        self.first_demand.store(plan::demand(wants, None).pack(), SeqCst);
        self.is_recording.store(first.is_some(), SeqCst);
        if let Some(plan) = &mut first {
            plan.waits_for_lua = is_after_fork;
            self.set_unattended(plan.terms.is_unattended.then_some(&plan.terms.options));
        }
        if self.inbox.set(sender).is_err() {
            return;
        }
        let is_awaited = first.is_some() && !is_after_fork;
        let spawned = background::spawn("ljprof", move || {
            if is_after_fork {
                std::thread::sleep(FORK_GRACE);
            }
            let mut worker = Worker::new(self);
            if let Some(plan) = first {
                worker.start(plan, Some(started));
            }
            then();
            worker.run(&inbox);
        });
        match spawned {
            Ok(_) if is_awaited => _ = answer.recv_timeout(START_PATIENCE),
            Ok(_) => {}
            Err(error) => {
                failure::give_up(format_args!("no thread can be started ({})", describe(&error)));
            }
        }
    }
}

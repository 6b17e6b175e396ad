//! Starts our threads, and ends them for the calls of the host's that they would get in the way of.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded, unbounded};

use super::handle::Pipeline;
use super::message::{Message, Restart};
use super::plan::{self, Plan};
use super::sinks::Paused;
use super::source::NativeControl;
use super::worker::Worker;
use crate::sys::credentials::Credentials;
use crate::sys::errno::describe;
use crate::sys::process::PROCESS;
use crate::sys::{background, failure, guard, log};

/// How long the host waits for its file to be opened, so that it is named before the host speaks.
const START_PATIENCE: Duration = Duration::from_millis(200);
/// Most children of `fork` are about to `exec`, and need nothing of us.
const FORK_GRACE: Duration = Duration::from_millis(5);
/// How long a pause waits for the writers' disks, and then for the threads to end.
const PAUSE_PATIENCE: Duration = Duration::from_secs(1);
/// A thread that has failed says why only after it has told the others to stop.
const LAST_MESSAGE: Duration = Duration::from_millis(100);

pub struct Launch {
    pub first: Option<Plan>,
    pub is_after_fork: bool,
    pub allocators: Box<dyn NativeControl>,
    pub companion: Box<dyn Companion>,
}

/// Threads that run for as long as the pipeline's does, which is where both methods are called.
pub trait Companion: Send {
    fn start(&mut self);
    /// It need not wait for them to end.
    fn stop(&mut self);
}

type FirstStep = Box<dyn FnOnce(&mut Worker) + Send>;

/// All that the pipeline's thread owns.
struct Crew {
    worker: Worker,
    inbox: Receiver<Message>,
    companion: Box<dyn Companion>,
    writers: Vec<Paused>,
}

/// The right to pause our threads, which one host thread has at a time.
pub struct Threads {
    pipeline: &'static Pipeline,
    credentials: MutexGuard<'static, Credentials>,
    restart: Option<Restart>,
}

impl Pipeline {
    pub fn launch(
        &'static self,
        Launch { mut first, is_after_fork, allocators, companion }: Launch,
    ) {
        let (sender, inbox) = unbounded();
        let (started, answer) = bounded(1);
        // The rings hold what happens until the thread is up.
        let wants = first.iter().map(|plan| (&plan.terms, &*plan.subscriber));
        self.first_demand.store(plan::demand(wants, None).pack(), SeqCst);
        self.native
            .interval
            .store(plan::native_interval(first.iter().map(|plan| &plan.terms)), SeqCst);
        self.is_recording.store(first.is_some(), SeqCst);
        if let Some(plan) = &mut first {
            plan.waits_for_lua = is_after_fork;
            self.set_unattended(plan.terms.is_unattended.then_some(&plan.terms.options));
        }
        self.threads().note_credentials();
        if self.inbox.set(sender).is_err() {
            return;
        }
        let relay = Box::new(|line: &str| self.send(Message::Log(line.into())));
        PROCESS.get().map(|process| process.own_threads.relay.set(relay));
        let is_awaited = first.is_some() && !is_after_fork;
        let crew =
            Crew { worker: Worker::new(self, allocators), inbox, companion, writers: Vec::new() };
        crew.spawn(Box::new(move |worker| {
            if is_after_fork {
                std::thread::sleep(FORK_GRACE);
            }
            if let Some(plan) = first {
                worker.start(plan, Some(started));
            }
        }));
        if is_awaited {
            let _ = answer.recv_timeout(START_PATIENCE);
        }
    }

    /// Our threads then end by themselves, once they are awake.
    pub fn wait_after_failure(&self) {
        self.waker.wake();
        background::wait_until_gone(Instant::now() + PAUSE_PATIENCE);
    }

    pub fn threads(&'static self) -> Threads {
        let credentials = self.credentials.lock().unwrap_or_else(PoisonError::into_inner);
        Threads { pipeline: self, credentials, restart: None }
    }
}

impl Threads {
    /// Whether they have the calling thread's user, group and capabilities.
    pub fn are_like_caller(&self) -> bool {
        *self.credentials == Credentials::own()
    }

    /// For when they have just been given the calling thread's.
    pub fn note_credentials(&mut self) {
        *self.credentials = Credentials::own();
    }

    /// Ends them. The recordings wait, and the rings hold what happens meanwhile.
    pub fn pause(&mut self) {
        let (reply, answer) = bounded(0);
        self.pipeline.send(Message::Pause(reply));
        self.restart = answer.recv_timeout(2 * PAUSE_PATIENCE).ok();
        drop(answer);
        background::wait_until_gone(Instant::now() + PAUSE_PATIENCE);
    }

    /// Starts them again, as copies of the calling thread.
    pub fn resume(&mut self) {
        if let Some(restart) = self.restart.take() {
            self.note_credentials();
            restart();
        }
    }

    /// Completes the files, and ends them for good. True if there was a file.
    pub fn retire(&mut self) -> bool {
        let had_files = self.pipeline.has_files.load(SeqCst);
        self.pipeline.finish();
        self.pause();
        self.restart = None;
        had_files
    }
}

fn no_thread(error: &std::io::Error) {
    failure::give_up(format_args!("no thread can be started ({})", describe(error)));
}

impl Crew {
    fn spawn(self, first: FirstStep) {
        // It ends the others even after a failure.
        if let Err(error) = background::spawn_lasting("ljprof", move || self.serve(first)) {
            no_thread(&error);
        }
    }

    fn serve(mut self, first: FirstStep) {
        let pause = guard::contain(|| {
            self.writers.drain(..).try_for_each(Paused::resume).inspect_err(no_thread).ok()?;
            first(&mut self.worker);
            self.companion.start();
            let reply = self.worker.run(&self.inbox)?;
            self.writers = self.worker.pause(Instant::now() + PAUSE_PATIENCE);
            Some(reply)
        });
        guard::contain_always(|| {
            self.companion.stop();
            let Some(reply) = pause.flatten() else { return self.wind_down() };
            if let Err(unheard) = reply.send(Box::new(|| self.spawn(Box::new(|_| {})))) {
                unheard.0();
            }
        });
    }

    fn wind_down(self) {
        drop(self.worker);
        let deadline = Instant::now() + LAST_MESSAGE;
        while let Ok(message) = self.inbox.recv_deadline(deadline) {
            if let Message::Log(line) = message {
                log::to_stderr(&line);
            }
        }
    }
}

//! The collector's loop: starts and stops recordings, and answers for their writers.

use std::collections::BTreeMap;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_channel::Receiver;
use ljprof_core::event::VmId;

use super::aborts::Aborted;
use super::progress::{Progress, answer};
use super::recording::Recording;
use super::requests::{Answer, Refusal, Request, Summary};
use super::sources::Sources;
use super::{DOORBELL, IS_RECORDING, Message, Origin, Owner, Plan, Reply, TOGGLES};
use crate::output::{Failure, Report};
use crate::sys::background::CpuMeter;
use crate::sys::clock;
use crate::{guard, log, process};

const TICK: Duration = Duration::from_millis(100);
/// Most children of `fork` are about to `exec`, and need nothing of us.
const FORK_GRACE: Duration = Duration::from_millis(5);
/// A host that closes VMs in a loop waits for the disk no more often than this.
const SYNC_NANOS: u64 = 100_000_000;

pub struct Worker {
    origin: Origin,
    inbox: Receiver<Message>,
    sources: Sources,
    recordings: Vec<Recording>,
    writers: BTreeMap<u64, Progress>,
    last_number: u64,
    last_sync: Option<u64>,
    on_exit: Option<Reply<()>>,
    is_exiting: bool,
    meter: CpuMeter,
}

impl Worker {
    pub fn new(origin: Origin, inbox: Receiver<Message>) -> Self {
        Self {
            origin,
            inbox,
            sources: Sources::default(),
            recordings: Vec::new(),
            writers: BTreeMap::new(),
            last_number: 0,
            last_sync: None,
            on_exit: None,
            is_exiting: false,
            meter: CpuMeter::default(),
        }
    }

    pub fn run(mut self, plan: Option<Plan>, started: Reply<Answer>) {
        if self.origin == Origin::Fork {
            std::thread::sleep(FORK_GRACE);
        }
        if let Some(plan) = plan {
            self.start(plan, Some(started));
        }
        while !guard::has_failed() {
            while let Ok(message) = self.inbox.try_recv() {
                self.handle(message);
            }
            for _ in 0..TOGGLES.swap(0, SeqCst) {
                self.toggle();
            }
            self.sources.drain(&mut self.recordings);
            self.keep_time();
            self.sources.bound_stacks(&mut self.recordings);
            DOORBELL.wait((!self.recordings.is_empty()).then_some(TICK));
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::VmOpened(facts) => {
                self.sources.open_vm(facts, &mut self.recordings);
                self.serve();
            }
            Message::VmStream(vm, reader) => self.sources.connect_vm(vm, reader),
            Message::VmClosing { vm, last_look, reply } => {
                self.sources.close_vm(vm, last_look, &mut self.recordings);
                self.after_close(vm, reply);
            }
            Message::TraceAborted(vm, abort, builtin) => {
                self.sources.abort_trace(
                    vm,
                    Aborted { abort: *abort, builtin },
                    &mut self.recordings,
                );
            }
            Message::ThreadStarted(facts) => {
                self.sources.start_thread(facts);
                self.serve();
            }
            Message::ThreadEnded(id) => self.sources.end_thread(id, &mut self.recordings),
            Message::Written(number, report) => self.hear_writer(number, report),
            Message::Request(request, reply) => self.grant(request, reply),
            Message::Exit(reply) => {
                (self.on_exit, self.is_exiting) = (Some(reply), true);
                while let Some(recording) = self.recordings.first() {
                    self.stop(recording.plan.owner, None);
                }
            }
        }
        if self.writers.is_empty() {
            self.on_exit.take().map(|reply| reply.try_send(()));
        }
    }

    fn grant(&mut self, request: Request, reply: Reply<Answer>) {
        match request {
            Request::Start(plan) => self.start(plan, Some(reply)),
            Request::Stop(owner) => self.stop(owner, Some(reply)),
            Request::Rotate(owner) => match self.position(owner) {
                Some(index) if self.recordings[index].has_file() => self.rotate(index, Some(reply)),
                _ => answer(Some(reply), self.status(owner)),
            },
            Request::Status(owner) => answer(Some(reply), self.status(owner)),
        }
    }

    fn status(&mut self, owner: Owner) -> Answer {
        let index = self.position(owner).ok_or(Refusal::Idle)?;
        self.sources.drain(&mut self.recordings);
        self.progress(index).map_or(Err(Refusal::Idle), |progress| Ok(progress.summary.clone()))
    }

    /// A recording's progress, brought up to date.
    fn progress(&mut self, index: usize) -> Option<&mut Progress> {
        let recording = &self.recordings[index];
        let progress = self.writers.get_mut(&recording.number)?;
        progress.update(summary(recording));
        Some(progress)
    }

    fn serve(&mut self) {
        self.sources.serve(&mut self.recordings);
        IS_RECORDING.store(!self.recordings.is_empty(), SeqCst);
    }

    fn position(&self, owner: Owner) -> Option<usize> {
        self.recordings.iter().position(|recording| recording.plan.owner == owner)
    }

    fn toggle(&mut self) {
        if self.position(Owner::Process).is_some() {
            self.stop(Owner::Process, None);
        } else if let Some(settings) = process::settings() {
            self.start(
                Plan::capture(Owner::Process, settings.recording.clone(), Origin::FirstVm),
                None,
            );
        }
    }

    fn start(&mut self, plan: Plan, reply: Option<Reply<Answer>>) {
        let owner = plan.owner;
        if self.position(owner).is_some() || self.is_exiting {
            return answer(reply, Err(Refusal::Running));
        }
        self.sources.drain(&mut self.recordings);
        self.meter.report();
        self.last_number += 1;
        let mut recording = match Recording::start(self.last_number, plan) {
            Ok(recording) => recording,
            Err(error) => {
                let failure = Failure::new("no thread can be started", &error);
                log::warn!("{}", failure.message);
                return answer(reply, Err(Refusal::Failed(failure)));
            }
        };
        self.sources.introduce(&mut recording);
        if owner == Owner::Process {
            super::bequeath(Some(&recording.plan.options));
        }
        self.writers.insert(self.last_number, Progress::new(owner, summary(&recording), reply));
        self.recordings.push(recording);
        self.serve();
    }

    /// The answer comes when the file is complete.
    fn stop(&mut self, owner: Owner, reply: Option<Reply<Answer>>) {
        let Some(index) = self.position(owner) else { return answer(reply, Err(Refusal::Idle)) };
        self.sources.drain_and_visit(&mut self.recordings);
        if let Some(progress) = self.progress(index) {
            progress.on_end.extend(reply);
        }
        let recording = self.recordings.remove(index);
        log::debug!(
            "{owner:?} recorded {:?}, and dropped {:?}",
            recording.recorded,
            recording.dropped
        );
        if owner == Owner::Process {
            super::bequeath(None);
        }
        self.serve();
        self.meter.report();
        recording.stop();
    }

    fn rotate(&mut self, index: usize, reply: Option<Reply<Answer>>) {
        self.sources.drain_and_visit(&mut self.recordings);
        if let Some(progress) = self.progress(index) {
            progress.on_close.push_back(reply);
        }
        self.meter.report();
        let recording = &mut self.recordings[index];
        recording.next_file();
        self.sources.introduce(recording);
        recording.carry_over(&self.sources.stacks);
    }

    /// The host may end with `_exit` once its last VM has closed.
    fn after_close(&mut self, vm: VmId, reply: Reply<()>) {
        while let Some(bound) =
            self.recordings.iter().find(|recording| recording.plan.vm == Some(vm))
        {
            if let Some(progress) = self.writers.get_mut(&bound.number) {
                progress.on_sync.push(reply.clone());
            }
            self.stop(bound.plan.owner, None);
        }
        if self.sources.has_vms() {
            return;
        }
        let now = clock::now();
        let is_due = self.last_sync.is_none_or(|last| now - last >= SYNC_NANOS);
        self.meter.report();
        for recording in self.recordings.iter_mut().filter(|recording| recording.has_file()) {
            // A disk that has yet to finish the last request is not waited for again.
            let waiting =
                self.writers.get_mut(&recording.number).map(|progress| &mut progress.on_sync);
            let waiting = waiting.filter(|waiting| is_due && waiting.is_empty());
            recording.checkpoint(waiting.is_some());
            if let Some(waiting) = waiting {
                waiting.push(reply.clone());
                self.last_sync = Some(now);
            }
        }
    }

    fn keep_time(&mut self) {
        let now = clock::now();
        self.meter.report();
        let has_passed = |since: u64, span: Option<Duration>| {
            span.is_some_and(|span| Duration::from_nanos(now.saturating_sub(since)) >= span)
        };
        for index in (0..self.recordings.len()).rev() {
            let recording = &mut self.recordings[index];
            recording.tick(now);
            if has_passed(recording.started, recording.plan.options.duration) {
                let owner = recording.plan.owner;
                self.stop(owner, None);
            } else if recording.has_file()
                && has_passed(recording.file_started(), recording.plan.options.rotate)
            {
                self.rotate(index, None);
            }
        }
    }

    fn hear_writer(&mut self, number: u64, report: Report) {
        let Some(progress) = self.writers.get_mut(&number) else { return };
        let index = self.recordings.iter().position(|recording| recording.number == number);
        let owner = progress.owner;
        match report {
            Report::Opened(path) => progress.opened(path),
            Report::Synced => progress.on_sync.clear(),
            Report::Closed => progress.closed(),
            Report::Full => match index {
                Some(index) if self.recordings[index].plan.options.rotate.is_some() => {
                    self.rotate(index, None)
                }
                Some(_) => {
                    log::warn!(
                        "recording has stopped: this process has used the disk that LJPROF_MAX_DISK allows"
                    );
                    self.stop(owner, None);
                }
                None => {}
            },
            Report::Failed(failure) => {
                if progress.failed(failure) && index.is_some() {
                    self.stop(owner, None);
                }
            }
            Report::Ended => self.writers.remove(&number).map_or((), Progress::end),
        }
    }
}

fn summary(recording: &Recording) -> Summary {
    Summary {
        path: Default::default(),
        options: recording.plan.options.clone(),
        elapsed: Duration::from_nanos(clock::now() - recording.started),
        recorded: recording.recorded,
        dropped: recording.dropped,
    }
}

//! The collector's loop: starts and stops recordings, and answers for their writers.

use std::collections::BTreeMap;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_channel::Receiver;
use ljprof_core::event::VmId;

use super::aborts::Aborted;
use super::last_words::LastWords;
use super::progress::{Progress, answer};
use super::recording::Recording;
use super::requests::{Answer, Refusal, Request, Summary};
use super::sources::Sources;
use super::{DOORBELL, IS_RECORDING, Message, Origin, Owner, Plan, Reply, TOGGLES};
use crate::output::{Failure, Report};
use crate::sys::background::CpuMeter;
use crate::sys::clock;
use crate::{control, guard, log, process};

const TICK: Duration = Duration::from_millis(100);
/// Most children of `fork` are about to `exec`, and need nothing of us.
const FORK_GRACE: Duration = Duration::from_millis(5);
/// A host that closes VMs in a loop waits for the disk no more often than this.
const SYNC_NANOS: u64 = 100_000_000;
/// A writer that is still at work this long after its recording has a disk that hangs.
const STUCK_NANOS: u64 = 1_000_000_000;
/// Each holds a thread and a backlog. One is borne, so that another disk can be tried.
const MOST_STUCK_WRITERS: usize = 2;

pub struct Worker {
    origin: Origin,
    inbox: Receiver<Message>,
    sources: Sources,
    recordings: Vec<Recording>,
    writers: BTreeMap<u64, Progress>,
    /// How the process's own last recording ended.
    previous: Answer,
    last_own_number: u64,
    last_number: u64,
    last_sync: Option<u64>,
    on_exit: Option<Reply<()>>,
    is_exiting: bool,
    last_words: LastWords,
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
            previous: Err(Refusal::Idle),
            last_own_number: 0,
            last_number: 0,
            last_sync: None,
            on_exit: None,
            is_exiting: false,
            last_words: LastWords::default(),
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
        // From here, it costs the host's own thread nothing.
        control::launch();
        while !guard::has_failed() {
            while let Ok(message) = self.inbox.try_recv() {
                self.handle(message);
            }
            for _ in 0..TOGGLES.swap(0, SeqCst) {
                self.toggle();
            }
            self.sources.drain(&mut self.recordings);
            if let Some(hold) = self.last_words.poll() {
                self.sync(hold);
            }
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
            Message::Warning(warning) => log::warn!("{warning}"),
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
            Request::Stop(owner) => match (self.position(owner), self.finishing()) {
                (None, Some(progress)) if owner == Owner::Process => progress.on_end.push(reply),
                _ => self.stop(owner, Some(reply)),
            },
            Request::Rotate(owner) => match self.position(owner) {
                Some(index) if self.recordings[index].has_file() => self.rotate(index, Some(reply)),
                _ => answer(Some(reply), self.status(owner)),
            },
            Request::Status(owner) => answer(Some(reply), self.status(owner)),
            Request::Previous => match self.finishing() {
                Some(_) => answer(Some(reply), Err(Refusal::Running)),
                None => answer(Some(reply), self.previous.clone()),
            },
        }
    }

    /// The process's own last recording, if it has stopped and its writer has not.
    fn finishing(&mut self) -> Option<&mut Progress> {
        let progress = self.writers.get_mut(&self.last_own_number)?;
        progress.stopped.is_some().then_some(progress)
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
        let now = clock::now();
        let stops = self.writers.values().filter_map(|progress| progress.stopped);
        if stops.filter(|&stopped| now - stopped >= STUCK_NANOS).count() >= MOST_STUCK_WRITERS {
            let message = "no recording can start while earlier ones still wait for the disk";
            log::warn!("{message}");
            let failure = Failure { message: message.into(), errno: libc::EBUSY };
            return answer(reply, Err(Refusal::Failed(failure)));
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
            self.last_own_number = self.last_number;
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
            progress.stopped = Some(clock::now());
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
        let before = self.recordings[index].recorded;
        let recording = &mut self.recordings[index];
        recording.next_file();
        self.sources.introduce(recording);
        recording.carry_over(&self.sources.stacks);
        let Recording { number, recorded, .. } = self.recordings[index];
        if let Some(progress) = self.writers.get_mut(&number) {
            progress.rotated(before, recorded);
        }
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

    /// Keeps `hold` until the memory events so far are on disk.
    fn sync(&mut self, hold: Reply<()>) {
        self.sources.drain(&mut self.recordings);
        for recording in self.recordings.iter_mut().filter(|it| it.plan.options.memory) {
            if let Some(progress) = self.writers.get_mut(&recording.number) {
                progress.on_sync.push(hold.clone());
                recording.sync();
            }
        }
        // With no such recording, the next turn finds the wait over.
        DOORBELL.ring();
    }

    fn keep_time(&mut self) {
        let now = clock::now();
        self.meter.report();
        self.sources.check_hooks(now, &mut self.recordings);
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
            // A file that is already being closed needs nothing more.
            Report::Full if !progress.on_close.is_empty() => {}
            Report::Full => {
                let Some(index) = index else { return };
                let recording = &self.recordings[index];
                let reason = if recording.plan.options.rotate.is_none() {
                    "this process has used the disk that LJPROF_MAX_DISK allows"
                } else if progress.is_mostly_carried(recording.recorded) {
                    // The next file would be full at once too, and so on without end.
                    "the live blocks alone fill each file; raise LJPROF_MAX_DISK or LJPROF_MEM_INTERVAL"
                } else {
                    return self.rotate(index, None);
                };
                log::warn!("recording has stopped: {reason}");
                self.stop(owner, None);
            }
            Report::Failed(failure) => {
                if progress.failed(failure) && index.is_some() {
                    self.stop(owner, None);
                }
            }
            Report::Ended => {
                if number == self.last_own_number {
                    self.previous = progress.outcome();
                }
                if let Some(progress) = self.writers.remove(&number) {
                    progress.end();
                }
            }
        }
    }
}

fn summary(recording: &Recording) -> Summary {
    Summary {
        number: recording.number,
        path: Default::default(),
        options: recording.plan.options.clone(),
        elapsed: Duration::from_nanos(clock::now() - recording.started),
        recorded: recording.recorded,
        dropped: recording.dropped,
    }
}

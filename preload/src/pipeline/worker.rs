//! The pipeline's loop: starts and stops recordings, and answers for their writers.

use super::spans;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use ljprof_core::event::VmId;

use super::budget::Budgets;
use super::capture::{self, PROCESS_RECORDING};
use super::handle::Pipeline;
use super::inputs::{self, Inputs};
use super::message::{Message, Reply, Request, Restart};
use super::plan::Plan;
use super::progress::{Progress, answer};
use super::recording::{Output, Recording};
use super::rest::Rest;
use super::sinks::{Failure, Paused, Report};
use super::source::NativeControl;
use super::status::{Answer, Refusal, Summary};
use crate::sys::background::CpuMeter;
use crate::sys::{clock, failure, guard, log, process};

/// Then the rings and the clock get their turn.
const MESSAGES_A_TURN: usize = 256;
/// A host that closes VMs in a loop waits for the disk no more often than this.
const SYNC_NANOS: u64 = 100_000_000;
/// A writer that is still at work this long after its recording has a disk that hangs.
const STUCK_NANOS: u64 = 1_000_000_000;
/// Each holds a thread and a backlog. One is borne, so that another disk can be tried.
const MOST_STUCK_WRITERS: usize = 2;

pub struct Worker {
    pipeline: &'static Pipeline,
    inputs: Inputs,
    recordings: Vec<Recording>,
    writers: BTreeMap<u64, Progress>,
    /// For each name, the number of its last recording, and how the last to end has ended.
    latest: BTreeMap<&'static str, (u64, Answer)>,
    last_number: u64,
    last_sync: Option<u64>,
    on_exit: Vec<Reply<()>>,
    is_exiting: bool,
    /// What the hosts that wait for a flush are held by.
    oom_holds: Option<Receiver<()>>,
    exec_holds: Option<Receiver<()>>,
    meter: CpuMeter,
    budgets: Budgets,
    rest: Rest,
}

impl Worker {
    pub fn new(pipeline: &'static Pipeline, allocators: Box<dyn NativeControl>) -> Self {
        Self {
            pipeline,
            inputs: Inputs::new(&pipeline.native, allocators),
            recordings: Vec::new(),
            writers: BTreeMap::new(),
            latest: BTreeMap::new(),
            last_number: 0,
            last_sync: None,
            on_exit: Vec::new(),
            is_exiting: false,
            oom_holds: None,
            exec_holds: None,
            meter: CpuMeter::default(),
            budgets: Budgets::new(&pipeline.costs),
            rest: Rest::default(),
        }
    }

    /// Returns after a failure, or with a request to pause.
    pub fn run(&mut self, inbox: &Receiver<Message>) -> Option<Reply<Restart>> {
        while !guard::has_failed() {
            for message in inbox.try_iter().take(MESSAGES_A_TURN) {
                if let Some(pause) = self.handle(message) {
                    return Some(pause);
                }
            }
            for _ in 0..self.pipeline.toggles.swap(0, SeqCst) {
                self.toggle();
            }
            self.inputs.drain(&mut self.recordings);
            if let Some(hold) = self.pipeline.flush_for_oom.poll(&mut self.oom_holds) {
                self.inputs.drain(&mut self.recordings);
                self.sync(&hold, |output| output.terms.options.memory);
            }
            if let Some(hold) = self.pipeline.flush_for_exec.poll(&mut self.exec_holds) {
                self.checkpoint();
                self.sync(&hold, Output::has_file);
            }
            let next_look = self.inputs.watch(&mut self.recordings);
            self.keep_time();
            self.inputs.bound_stacks(&mut self.recordings);
            if inbox.is_empty() {
                let (patience, is_crowded) = (self.budgets.patience(), self.inputs.is_crowded());
                self.rest.take(
                    &self.pipeline.waker,
                    &self.recordings,
                    patience,
                    is_crowded,
                    next_look,
                );
            }
        }
        while let Some(recording) = self.recordings.first().filter(|_| failure::is_out_of_memory())
        {
            self.stop(recording.terms().name, None);
        }
        None
    }

    /// Ends the writers' threads. The files are whole, in case that none can be started again.
    pub fn pause(&mut self, deadline: Instant) -> Vec<Paused> {
        self.checkpoint();
        // The next thread's clock starts from nothing.
        self.meter = CpuMeter::default();
        self.writers.values().filter_map(|progress| progress.writer.pause(deadline)).collect()
    }

    fn checkpoint(&mut self) {
        self.inputs.drain_and_look(&mut self.recordings);
        self.account();
        let outputs = self.recordings.iter_mut().map(|recording| &mut recording.output);
        outputs.filter(|output| output.has_file()).for_each(Output::checkpoint);
    }

    fn handle(&mut self, message: Message) -> Option<Reply<Restart>> {
        match message {
            Message::News(news) => self.inputs.hear(news, &mut self.recordings),
            Message::VmClosing { vm, last_look, reply } => {
                self.inputs.close_vm(vm, last_look, &mut self.recordings);
                self.after_close(vm, reply);
            }
            Message::OpenWaits(reply) => {
                self.inputs.end_spans(&mut self.recordings);
                let _ = reply.try_send(());
            }
            Message::Origins(reply) => {
                self.inputs.drain(&mut self.recordings);
                let all = self
                    .recordings
                    .iter_mut()
                    .filter_map(|it| it.subscriber.origins(&it.output, &self.inputs.stacks));
                let _ = reply.try_send(all.max_by_key(|it| it.blocks.len()).unwrap_or_default());
            }
            Message::Written(number, report) => self.hear_writer(number, report),
            Message::Request(request, reply) => self.grant(request, reply),
            Message::Log(line) => log::to_stderr(&line),
            Message::Pause(reply) => return Some(reply),
            Message::Exit(reply) => {
                self.on_exit.push(reply);
                self.is_exiting = true;
                while let Some(recording) = self.recordings.first() {
                    self.stop(recording.terms().name, None);
                }
            }
        }
        if self.writers.is_empty() {
            self.on_exit.drain(..).for_each(|reply| _ = reply.try_send(()));
        }
        None
    }

    fn grant(&mut self, request: Request, reply: Reply<Answer>) {
        match request {
            Request::Start(plan) => self.start(*plan, Some(reply)),
            Request::Stop(name) => match self.finishing(name) {
                Some(progress) if progress.is_unattended => progress.on_end.push(reply),
                _ => self.stop(name, Some(reply)),
            },
            Request::Rotate(name) => match self.position(name) {
                Some(index) if self.recordings[index].output.has_file() => {
                    self.rotate(index, Some(reply))
                }
                _ => answer(Some(reply), self.status(name)),
            },
            Request::Status(name) => answer(Some(reply), self.status(name)),
            Request::Previous(name) => {
                let is_finishing = self.finishing(name).is_some();
                let previous = self.latest.get(name).map_or(Err(Refusal::Idle), |it| it.1.clone());
                answer(Some(reply), if is_finishing { Err(Refusal::Running) } else { previous });
            }
        }
    }

    /// The last recording of this name, if it has stopped and its writer has not.
    fn finishing(&mut self, name: &str) -> Option<&mut Progress> {
        let progress = self.writers.get_mut(&self.latest.get(name)?.0)?;
        progress.stopped.is_some().then_some(progress)
    }

    fn status(&mut self, name: &str) -> Answer {
        let index = self.position(name).ok_or(Refusal::Idle)?;
        self.inputs.drain(&mut self.recordings);
        self.progress(index).map_or(Err(Refusal::Idle), |progress| Ok(progress.summary.clone()))
    }

    /// A recording's progress, brought up to date.
    fn progress(&mut self, index: usize) -> Option<&mut Progress> {
        let recording = &self.recordings[index];
        let progress = self.writers.get_mut(&recording.number)?;
        progress.update(summary(recording));
        Some(progress)
    }

    /// Brings our thread's CPU time and the budgets up to date.
    fn account(&mut self) {
        self.meter.report();
        self.budgets.charge(&mut self.recordings);
    }

    fn keep_budgets(&mut self) {
        self.budgets.calibrate(&self.inputs);
        self.account();
        let steer = |has_changed, it: &mut Recording| it.output.steer() | has_changed;
        if self.inputs.has_vms() && self.recordings.iter_mut().fold(false, steer) {
            self.serve();
        }
    }

    fn serve(&mut self) {
        self.budgets.serve(&self.recordings);
        self.pipeline.first_demand.store(inputs::demand(&self.recordings, None).pack(), SeqCst);
        self.inputs.serve(&mut self.recordings);
        spans::serve(&self.pipeline.timing, &self.recordings);
        self.pipeline.is_recording.store(!self.recordings.is_empty(), SeqCst);
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.recordings.iter().position(|recording| recording.terms().name == name)
    }

    fn toggle(&mut self) {
        if self.position(PROCESS_RECORDING).is_some() {
            self.stop(PROCESS_RECORDING, None);
        } else if let Some(settings) = process::settings() {
            self.start(
                capture::process_plan(settings.recording.clone(), &self.pipeline.ledger),
                None,
            );
        }
    }

    pub fn start(&mut self, plan: Plan, reply: Option<Reply<Answer>>) {
        let name = plan.terms.name;
        if self.position(name).is_some() || self.is_exiting {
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
        self.inputs.drain(&mut self.recordings);
        self.account();
        let options = &plan.terms.options;
        if options.budget != options.budget_in_force() {
            log::warn!("the budget does not apply, since every allocation is to be recorded");
        }
        self.last_number += 1;
        let (pipeline, number) = (self.pipeline, self.last_number);
        let reporter = Box::new(move |report| pipeline.send(Message::Written(number, report)));
        let mut recording = match plan.start(number, reporter) {
            Ok(recording) => recording,
            Err(error) => {
                let failure = Failure::new("no thread can be started", &error);
                log::warn!("{}", failure.message);
                return answer(reply, Err(Refusal::Failed(failure)));
            }
        };
        self.inputs.introduce(&mut recording);
        let terms = recording.terms();
        if terms.is_unattended {
            pipeline.set_unattended(Some(&terms.options));
        }
        self.latest.entry(name).or_insert((number, Err(Refusal::Idle))).0 = number;
        self.writers.insert(number, Progress::new(&recording.output, summary(&recording), reply));
        self.recordings.push(recording);
        self.serve();
    }

    /// The answer comes when the file is complete.
    fn stop(&mut self, name: &str, reply: Option<Reply<Answer>>) {
        let Some(index) = self.position(name) else { return answer(reply, Err(Refusal::Idle)) };
        self.meter.report();
        self.recordings[index].output.file.end_cpu_time();
        self.inputs.drain_and_look(&mut self.recordings);
        self.account();
        if let Some(progress) = self.progress(index) {
            progress.on_end.extend(reply);
            progress.stopped = Some(clock::now());
        }
        let Recording { output, .. } = self.recordings.remove(index);
        log::debug!("{name} recorded {:?}, and dropped {:?}", output.recorded, output.dropped);
        if output.terms.is_unattended {
            self.pipeline.set_unattended(None);
        }
        self.serve();
        output.stop();
    }

    fn rotate(&mut self, index: usize, reply: Option<Reply<Answer>>) {
        self.inputs.drain_and_look(&mut self.recordings);
        if let Some(progress) = self.progress(index) {
            progress.on_close.push_back(reply);
        }
        self.account();
        let recording = &mut self.recordings[index];
        let before = recording.output.recorded;
        recording.output.next_file();
        self.inputs.introduce(recording);
        recording.subscriber.rotated(&mut recording.output, &self.inputs.stacks);
        recording.output.flush();
        if let Some(progress) = self.writers.get_mut(&recording.number) {
            progress.rotated(before, recording.output.recorded);
        }
    }

    /// The host may end with `_exit` once its last VM has closed.
    fn after_close(&mut self, vm: VmId, reply: Reply<()>) {
        while let Some(bound) =
            self.recordings.iter().find(|recording| recording.terms().vm == Some(vm))
        {
            if let Some(progress) = self.writers.get_mut(&bound.number) {
                progress.on_sync.push(reply.clone());
            }
            self.stop(bound.terms().name, None);
        }
        if self.inputs.has_vms() {
            return;
        }
        let now = clock::now();
        let is_due = self.last_sync.is_none_or(|last| now - last >= SYNC_NANOS);
        self.account();
        for recording in self.recordings.iter_mut().filter(|recording| recording.output.has_file())
        {
            // A disk that has yet to finish the last request is not waited for again.
            let waiting =
                self.writers.get_mut(&recording.number).map(|progress| &mut progress.on_sync);
            let waiting = waiting.filter(|waiting| is_due && waiting.is_empty());
            recording.output.checkpoint();
            if let Some(waiting) = waiting {
                recording.output.sync();
                waiting.push(reply.clone());
                self.last_sync = Some(now);
            }
        }
    }

    /// Keeps `hold` until the events so far of the chosen recordings are on disk.
    fn sync(&mut self, hold: &Reply<()>, is_chosen: impl Fn(&Output) -> bool) {
        for recording in self.recordings.iter_mut().filter(|it| is_chosen(&it.output)) {
            if let Some(progress) = self.writers.get_mut(&recording.number) {
                progress.on_sync.push(hold.clone());
                recording.output.sync();
            }
        }
        // With no such recording, the next turn finds the wait over.
        self.pipeline.waker.wake();
    }

    fn keep_time(&mut self) {
        let now = clock::now();
        self.keep_budgets();
        self.inputs.check_hooks(now, &mut self.recordings);
        let has_passed = |since: u64, span: Option<Duration>| {
            span.is_some_and(|span| Duration::from_nanos(now.saturating_sub(since)) >= span)
        };
        for index in (0..self.recordings.len()).rev() {
            let recording = &mut self.recordings[index];
            recording.output.tick(now);
            if has_passed(recording.output.started, recording.terms().options.duration) {
                let name = recording.terms().name;
                self.stop(name, None);
            } else if recording.output.has_file()
                && has_passed(recording.output.file.started, recording.terms().options.rotate)
            {
                self.rotate(index, None);
            }
        }
    }

    fn hear_writer(&mut self, number: u64, report: Report) {
        let Some(progress) = self.writers.get_mut(&number) else { return };
        let index = self.recordings.iter().position(|recording| recording.number == number);
        let name = progress.name;
        match report {
            Report::Opened(path) => {
                self.pipeline.has_files.store(true, SeqCst);
                progress.opened(path);
            }
            Report::Synced => {
                progress.on_sync.clear();
                // The next turn finds the wait over.
                self.pipeline.waker.wake();
            }
            Report::Closed => progress.closed(),
            // A file that is already being closed needs nothing more.
            Report::Full(_) if !progress.on_close.is_empty() => {}
            Report::Full(reason) => {
                let Some(index) = index else { return };
                let recording = &self.recordings[index];
                let options = &recording.terms().options;
                let reason = if options.rotate.is_none() {
                    reason.into()
                } else if progress.is_mostly_carried(recording.output.recorded) {
                    // The next file would be full at once too, and so on without end.
                    let limit = options.disk_limit().1;
                    format!(
                        "the live blocks alone fill each file; raise {limit} or LJPROF_MEM_INTERVAL"
                    )
                } else {
                    return self.rotate(index, None);
                };
                log::warn!("recording has stopped: {reason}");
                self.stop(name, None);
            }
            Report::Failed(failure) => {
                if progress.failed(failure) && index.is_some() {
                    self.stop(name, None);
                }
            }
            Report::Ended => {
                if let Some(latest) = self.latest.get_mut(name).filter(|it| it.0 == number) {
                    latest.1 = progress.outcome();
                }
                if let Some(progress) = self.writers.remove(&number) {
                    progress.end();
                }
                self.pipeline.has_files.fetch_and(!self.writers.is_empty(), SeqCst);
            }
        }
    }
}

fn summary(recording: &Recording) -> Summary {
    Summary {
        number: recording.number,
        path: Default::default(),
        options: recording.terms().options.clone(),
        elapsed: Duration::from_nanos(clock::now() - recording.output.started),
        recorded: recording.output.recorded,
        dropped: recording.output.dropped,
        budget: recording.output.governor.as_ref().map(|it| (it.budget, it.rates, it.cost)),
    }
}

//! The VMs and threads that recordings draw on. News of one costs no work on the others.

mod native;
mod thread;
mod threads;
mod vms;
mod watchdog;

use std::time::Duration;

use ljprof_core::event::VmId;
use ljprof_core::luajit::heap::GcState;
use ljprof_core::stacks::{Renumbering, Stacks};

use self::native::Native;
use self::thread::Reading;
use self::threads::Threads;
use self::vms::Vms;
pub use self::vms::demand;
use super::loads::Loads;
use super::native_feed::NativeFeed;
use super::recording::Recording;
use super::records::Names;
use super::source::{NativeControl, News};

/// Past these, the stacks that nothing holds are forgotten, so that memory stays flat.
const FIRST_STACK_LIMIT: usize = 100_000;
const FIRST_FUNCTION_LIMIT: usize = 10_000;

pub struct Inputs {
    pub stacks: Stacks,
    /// How many stacks and functions the last renumbering kept.
    kept: (usize, usize),
    names: Names,
    loads: Loads,
    vms: Vms,
    threads: Threads,
    native: Native,
}

impl Inputs {
    pub fn new(feed: &'static NativeFeed, allocators: Box<dyn NativeControl>) -> Self {
        let (stacks, kept, names, loads, vms, threads) = Default::default();
        Self { stacks, kept, names, loads, vms, threads, native: Native::new(feed, allocators) }
    }

    pub fn has_vms(&self) -> bool {
        self.vms.count() > 0
    }

    pub fn is_crowded(&self) -> bool {
        self.threads.is_crowded()
    }

    pub fn hear(&mut self, news: News, recordings: &mut [Recording]) {
        match news {
            News::VmOpened(source) => self.vms.open(source, recordings),
            News::VmRecords(vm, records) => self.vms.connect(vm, records),
            News::Setback(vm, setback) => {
                self.vms.note_setback(vm, *setback, &mut self.stacks, recordings);
            }
            News::ThreadStarted(source) => self.threads.add(*source),
            News::ThreadEnded(key) => {
                let (threads, mut reading) = self.reading(recordings);
                threads.remove(key, &mut reading);
            }
        }
    }

    pub fn close_vm(&mut self, id: VmId, last_look: Option<GcState>, recordings: &mut [Recording]) {
        self.loads.drain(recordings);
        // Once the last has closed, samples are no longer taken in.
        if self.vms.count() == 1 {
            self.drain_threads(recordings);
            self.native.drain(true, &mut self.stacks, &mut self.names, recordings);
            self.end_spans(recordings);
            recordings.iter_mut().for_each(|it| it.subscriber.last_look(&mut it.output));
            self.threads.check_silence(None, recordings);
        }
        self.vms.close(id, last_look, &mut self.stacks, &mut self.names, recordings);
    }

    /// Tells a new file of everything that is older than it.
    pub fn introduce(&mut self, recording: &mut Recording) {
        self.vms.introduce(&mut self.stacks, recording);
        self.loads.introduce(recording);
        self.native.introduce(recording);
        self.threads.introduce_again();
        self.names.begin_file();
    }

    /// Sets every hook and timer to what `recordings` need.
    pub fn serve(&mut self, recordings: &mut [Recording]) {
        let period = recordings.iter().filter_map(|it| it.terms().timer_period()).min();
        // The file's account of CPU time has begun, so the timers come first.
        let has_changed = self.threads.hurry_to(period, recordings);
        self.vms.serve(recordings);
        self.native.serve(recordings);
        if has_changed {
            self.threads.settle();
        }
    }

    pub fn measure_interrupt(&self) -> Option<u64> {
        self.threads.measure_interrupt()
    }

    /// See [`watchdog::Watchdog::watch`].
    pub fn watch(&mut self, recordings: &mut [Recording]) -> Option<Duration> {
        let (threads, mut reading) = self.reading(recordings);
        threads.watch(&mut reading)
    }

    /// Reports the spans that are under way, as far as they go.
    pub fn end_spans(&mut self, recordings: &mut [Recording]) {
        let (threads, mut reading) = self.reading(recordings);
        threads.end_spans(&mut reading);
    }

    pub fn drain(&mut self, recordings: &mut [Recording]) {
        if self.has_vms() {
            recordings.iter_mut().for_each(|it| it.subscriber.catch_up(&mut it.output));
        }
        self.loads.drain(recordings);
        self.drain_threads(recordings);
        self.vms.drain(&mut self.stacks, &mut self.names, recordings);
        self.native.drain(self.has_vms(), &mut self.stacks, &mut self.names, recordings);
    }

    fn drain_threads(&mut self, recordings: &mut [Recording]) {
        let (threads, mut reading) = self.reading(recordings);
        threads.drain(&mut reading);
    }

    fn reading<'a>(
        &'a mut self,
        recordings: &'a mut [Recording],
    ) -> (&'a mut Threads, Reading<'a>) {
        let has_vms = self.has_vms();
        let Self { threads, stacks, names, .. } = self;
        (threads, Reading { stacks, names, recordings, has_vms })
    }

    /// As `drain`, for a file that is about to end.
    pub fn drain_and_look(&mut self, recordings: &mut [Recording]) {
        self.drain(recordings);
        self.end_spans(recordings);
        self.vms.look(recordings);
        if self.has_vms() {
            recordings.iter_mut().for_each(|it| it.subscriber.last_look(&mut it.output));
        }
        self.threads.check_silence(None, recordings);
    }

    pub fn check_hooks(&mut self, now: u64, recordings: &mut [Recording]) {
        self.vms.check_hooks(now, recordings);
        if self.has_vms() {
            self.threads.check_silence(Some(now), recordings);
        }
    }

    pub fn bound_stacks(&mut self, recordings: &mut [Recording]) {
        let sizes = |stacks: &Stacks| (stacks.nodes().len(), stacks.functions().len());
        let (stacks, functions) = sizes(&self.stacks);
        if stacks < FIRST_STACK_LIMIT + 2 * self.kept.0
            && functions < FIRST_FUNCTION_LIMIT + 2 * self.kept.1
        {
            return;
        }
        let mut renumbering = Renumbering::new(&self.stacks);
        self.threads.renumber(&mut renumbering);
        self.native.renumber(&mut renumbering);
        self.vms.readers().for_each(|records| records.renumber(&mut renumbering));
        for Recording { subscriber, output, .. } in recordings {
            subscriber.renumber(&mut renumbering);
            output.file.renumber();
        }
        self.stacks = renumbering.finish();
        self.kept = sizes(&self.stacks);
    }
}

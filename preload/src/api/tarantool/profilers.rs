//! Starts and stops the two profilers. Runs on the thread of the calling VM, and on the host's
//! stack unless a function says otherwise.

use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::SeqCst};

use ljprof_core::event::{Interval, VmId, VmState};
use ljprof_core::luajit::walk::RawFrame;
use ljprof_core::settings::Options;
use ljprof_core::tarantool::{MemprofEncoder, SysprofEncoder, SysprofMode};

use super::sink::CallerSink;
use super::subscribers::{Memprof, Sysprof};
use super::ticks::{STATES, Ticks};
use crate::pipeline::recording::{Subscriber, Terms};
use crate::pipeline::sinks::{Destination, MakeFormat, Nowhere, PlainFile};
use crate::pipeline::{self, Plan, Refusal};
use crate::registry::context::InHandler;
use crate::registry::vms::Vm;
use crate::sources::cpu::{self, TickObserver};
use crate::sources::threads;
use crate::sys::current::Current;
use crate::sys::log;

/// A timer that is restarted forgets its unfinished period, so none is long.
const SLOWEST_HZ: u64 = 100;

pub static PROFILERS: Current<Profilers> = Current::none();

pub struct Profilers {
    memprof: Profiler,
    sysprof: Profiler,
    ticks: Ticks,
}

struct Profiler {
    name: &'static str,
    /// The id of the VM that is running it, or 0.
    holder: AtomicU32,
    /// The callbacks of a run that C has started.
    sink: AtomicPtr<CallerSink>,
}

pub enum Error {
    Misuse,
    Refused(Refusal),
}

/// Where sysprof's samples go.
pub enum Samples<'a> {
    Counted,
    File(SysprofMode, &'a Path),
    Caller(SysprofMode, CallerSink),
}

impl Default for Profilers {
    fn default() -> Self {
        let idle = |name| Profiler { name, holder: 0.into(), sink: AtomicPtr::default() };
        Self { memprof: idle("memprof"), sysprof: idle("sysprof"), ticks: Ticks::default() }
    }
}

fn profilers() -> Result<&'static Profilers, Error> {
    PROFILERS.get().ok_or(Error::Refused(Refusal::Idle))
}

/// Runs on our own stack.
pub fn start_memprof(vm: &Vm, path: &Path) -> Result<(), Error> {
    let options = Options { cpu: false, interval: Interval::All, ..Options::default() };
    let format = Box::new(|_: &_| Box::new(MemprofEncoder::new()) as _);
    profilers()?.memprof.start(
        vm,
        options,
        Box::new(Memprof),
        (format, Box::new(PlainFile::new(path))),
    )
}

/// Runs on our own stack.
pub fn start_sysprof(vm: &Vm, interval_ms: u64, samples: Samples) -> Result<(), Error> {
    let Profilers { sysprof, ticks, .. } = profilers()?;
    let hz = 1000_u64.div_ceil(interval_ms).max(SLOWEST_HZ) as u32;
    let options = Options { memory: false, hz, ..Options::default() };
    let encoder = |mode| Box::new(move |_: &_| Box::new(SysprofEncoder::new(mode)) as _);
    let sink: (MakeFormat, Box<dyn Destination>) = match &samples {
        Samples::Counted => (Box::new(|_| Box::new(Nowhere)), Box::new(Nowhere)),
        Samples::File(mode, path) => (encoder(*mode), Box::new(PlainFile::new(path))),
        Samples::Caller(mode, sink) => (encoder(*mode), Box::new(sink.clone())),
    };
    sysprof.start(vm, options, Box::<Sysprof>::default(), sink)?;
    cpu::observe_ticks(&CurrentTicks);
    let is_streamed = !matches!(samples, Samples::Counted);
    ticks.begin(vm.id, interval_ms.saturating_mul(1_000_000), is_streamed);
    if let Samples::Caller(_, sink) = samples {
        sysprof.sink.store(Box::into_raw(Box::new(sink)), SeqCst);
    }
    Ok(())
}

/// Each returns when the output is complete. It may call the host's own code, so it is not for our
/// stack.
pub fn stop_memprof(vm: &Vm) -> Result<(), Error> {
    profilers()?.memprof.stop(vm)
}

pub fn stop_sysprof(vm: &Vm) -> Result<(), Error> {
    let Profilers { sysprof, ticks, .. } = profilers()?;
    ticks.end(vm.id);
    sysprof.stop(vm)
}

pub fn is_sysprof_running() -> bool {
    PROFILERS.get().is_some_and(|profilers| profilers.sysprof.holder.load(SeqCst) != 0)
}

/// Sysprof's, of the present run or else of the last, in Tarantool's order.
pub fn counters() -> [u64; STATES] {
    PROFILERS.get().map(|profilers| profilers.ticks.counters()).unwrap_or_default()
}

/// Ends the runs of a VM that is about to close.
pub fn on_close(vm: &Vm) {
    for (name, stopped) in [("memprof", stop_memprof(vm)), ("sysprof", stop_sysprof(vm))] {
        if let Err(Error::Refused(Refusal::Failed(failure))) = stopped {
            // No call is left to return it.
            threads::run_ours(|| log::warn!("{name}'s output is incomplete: {}", failure.message));
        }
    }
}

/// The ticks of whichever session is the current one.
struct CurrentTicks;

impl TickObserver for CurrentTicks {
    fn count(&self, handler: InHandler, vm: Option<VmId>, state: VmState, nanos: u64) -> u16 {
        PROFILERS.get().map_or(0, |profilers| profilers.ticks.count(handler, vm, state, nanos))
    }

    fn backtrace(
        &self,
        handler: InHandler,
        state: VmState,
        pc: u64,
        take: &mut dyn FnMut(&[RawFrame]),
    ) {
        PROFILERS.get().inspect(|profilers| profilers.ticks.backtrace(handler, state, pc, take));
    }
}

impl Profiler {
    fn start(
        &self,
        vm: &Vm,
        options: Options,
        subscriber: Box<dyn Subscriber>,
        (format, destination): (MakeFormat, Box<dyn Destination>),
    ) -> Result<(), Error> {
        if vm.is_closing() {
            return Err(Error::Misuse);
        }
        if self.holder.compare_exchange(0, vm.id.0, SeqCst, SeqCst).is_err() {
            return Err(Error::Refused(Refusal::Running));
        }
        let options = Options { max_disk: u64::MAX, max_folder: u64::MAX, ..options };
        let terms = Terms::new(self.name, options, Some(vm.id));
        let plan = Plan { terms, subscriber, format, destination, waits_for_lua: false };
        // If we have tired of waiting for the file to open, the recording is still there.
        let started = pipeline::running()
            .and_then(|pipeline| pipeline.start(plan).inspect_err(|_| pipeline.abandon(self.name)));
        started.map(drop).map_err(|refusal| {
            self.holder.store(0, SeqCst);
            Error::Refused(refusal)
        })
    }

    fn stop(&self, vm: &Vm) -> Result<(), Error> {
        match self.holder.load(SeqCst) {
            0 => return Err(Error::Refused(Refusal::Idle)),
            holder if holder != vm.id.0 => return Err(Error::Misuse),
            _ => {}
        }
        let ended =
            threads::run_ours(|| self.end_recording()).unwrap_or_else(|| Err(Refusal::off()));
        let sink = self.sink.swap(null_mut(), SeqCst);
        self.holder.store(0, SeqCst);
        // SAFETY: `start_sysprof` leaked this box, and the swap has made it ours alone.
        let is_closed = sink.is_null() || unsafe { Box::from_raw(sink) }.finish();
        let closed = is_closed.then_some(()).ok_or_else(|| Refusal::failed("on_stop has failed"));
        ended.and(closed).map_err(Error::Refused)
    }

    fn end_recording(&self) -> Result<(), Refusal> {
        let dropped = pipeline::running()?.stop(self.name)?.dropped;
        match dropped.samples + dropped.memory_events {
            0 => Ok(()),
            count => Err(Refusal::failed(format!(
                "{count} events were dropped: the output was too slow"
            ))),
        }
    }
}

//! Tarantool's memprof and sysprof, behind both their Lua and their C faces.
//! Runs on the thread of the calling VM, and on the host's stack unless a function says otherwise.
//!
//! Each is one more recording. A process has one of each at most, which belongs to one VM.

mod c_api;
mod formats;
mod native;
mod sink;
pub mod ticks;

use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::SeqCst};

use ljprof_core::event::Interval;
use ljprof_core::settings::Options;
use ljprof_core::tarantool::{MemprofEncoder, SysprofEncoder, SysprofMode};

use self::sink::Sink;
use crate::collector::requests::{self, Refusal, Request};
use crate::collector::{self, MakeFormat, Message, Owner, Plan};
use crate::output::plain::{Nowhere, PlainFile};
use crate::output::{Destination, Failure};
use crate::vms::Vm;
use crate::{log, process, threads};

/// A timer that is restarted forgets its unfinished period, so none is long.
const SLOWEST_HZ: u64 = 100;

pub static MEMPROF: Profiler = Profiler::new(Owner::Memprof, "memprof");
pub static SYSPROF: Profiler = Profiler::new(Owner::Sysprof, "sysprof");

pub struct Profiler {
    owner: Owner,
    name: &'static str,
    /// The id of the VM that is running it, or 0.
    holder: AtomicU32,
    /// The callbacks of a run that C has started.
    sink: AtomicPtr<Sink>,
}

pub enum Error {
    Misuse,
    Refused(Refusal),
}

/// Where sysprof's samples go.
pub enum Samples<'a> {
    Counted,
    File(SysprofMode, &'a Path),
    Caller(SysprofMode, Sink),
}

/// Runs on our own stack.
pub fn start_memprof(vm: &Vm, path: &Path) -> Result<(), Error> {
    let options = Options { cpu: false, interval: Interval::All, ..Options::default() };
    let format = Box::new(|_: &_| Box::new(MemprofEncoder::new()) as _);
    MEMPROF.start(vm, options, format, Box::new(PlainFile::new(path)))
}

/// Runs on our own stack.
pub fn start_sysprof(vm: &Vm, interval_ms: u64, samples: Samples) -> Result<(), Error> {
    let hz = 1000_u64.div_ceil(interval_ms).max(SLOWEST_HZ) as u32;
    let options = Options { memory: false, hz, ..Options::default() };
    let encoder = |mode| Box::new(move |_: &_| Box::new(SysprofEncoder::new(mode)) as _);
    let (format, destination): (MakeFormat, Box<dyn Destination>) = match &samples {
        Samples::Counted => (Box::new(|_| Box::new(Nowhere)), Box::new(Nowhere)),
        Samples::File(mode, path) => (encoder(*mode), Box::new(PlainFile::new(path))),
        Samples::Caller(mode, sink) => (encoder(*mode), Box::new(sink.clone())),
    };
    SYSPROF.start(vm, options, format, destination)?;
    let is_streamed = !matches!(samples, Samples::Counted);
    ticks::begin(vm.id, interval_ms.saturating_mul(1_000_000), is_streamed);
    if let Samples::Caller(_, sink) = samples {
        SYSPROF.sink.store(Box::into_raw(Box::new(sink)), SeqCst);
    }
    Ok(())
}

/// Ends the runs of a VM that is about to close.
pub fn on_close(vm: &Vm) {
    for profiler in [&MEMPROF, &SYSPROF] {
        if profiler.holder.load(SeqCst) == vm.id.0
            && let Err(Error::Refused(Refusal::Failed(failure))) = profiler.stop(vm)
        {
            // No call is left to return it.
            threads::run_ours(|| {
                log::warn!("{}'s output is incomplete: {}", profiler.name, failure.message);
            });
        }
    }
}

/// The parent's runs are not the child's.
pub fn after_fork() {
    ticks::after_fork();
    for profiler in [&MEMPROF, &SYSPROF] {
        profiler.holder.store(0, SeqCst);
        profiler.sink.store(null_mut(), SeqCst);
    }
}

/// Makes a request, unless this is a child that has none of our threads to answer it.
pub fn if_on<T>(request: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    if process::is_current() { request() } else { Err(off()) }
}

pub fn off() -> Refusal {
    failed("ljprof is off in this process".into())
}

fn failed(message: String) -> Refusal {
    Refusal::Failed(Failure { message, errno: libc::EIO })
}

impl Profiler {
    const fn new(owner: Owner, name: &'static str) -> Self {
        Self { owner, name, holder: AtomicU32::new(0), sink: AtomicPtr::new(null_mut()) }
    }

    fn is_running(&self) -> bool {
        self.holder.load(SeqCst) != 0
    }

    fn start(
        &self,
        vm: &Vm,
        options: Options,
        format: MakeFormat,
        destination: Box<dyn Destination>,
    ) -> Result<(), Error> {
        if vm.is_closing.get() {
            return Err(Error::Misuse);
        }
        if self.holder.compare_exchange(0, vm.id.0, SeqCst, SeqCst).is_err() {
            return Err(Error::Refused(Refusal::Running));
        }
        let plan = Plan {
            owner: self.owner,
            options: Options { max_disk: u64::MAX, ..options },
            vm: Some(vm.id),
            format,
            destination: Some(destination),
            waits_for_lua: false,
        };
        if_on(|| requests::start(plan)).map(drop).map_err(|refusal| {
            // If we have tired of waiting for the file to open, the recording is still there.
            let unheard = crossbeam_channel::bounded(1).0;
            collector::send(Message::Request(Request::Stop(self.owner), unheard));
            self.holder.store(0, SeqCst);
            Error::Refused(refusal)
        })
    }

    /// Returns when the output is complete. It may call the host's own code, so it is not for
    /// our stack.
    pub fn stop(&self, vm: &Vm) -> Result<(), Error> {
        match self.holder.load(SeqCst) {
            0 => return Err(Error::Refused(Refusal::Idle)),
            holder if holder != vm.id.0 => return Err(Error::Misuse),
            _ => {}
        }
        if self.owner == Owner::Sysprof {
            ticks::end();
        }
        let ended = threads::run_ours(|| self.end_recording()).unwrap_or_else(|| Err(off()));
        let sink = self.sink.swap(null_mut(), SeqCst);
        self.holder.store(0, SeqCst);
        // SAFETY: `start_sysprof` leaked this box, and the swap has made it ours alone.
        let is_closed = sink.is_null() || unsafe { Box::from_raw(sink) }.finish();
        let closed = is_closed.then_some(()).ok_or_else(|| failed("on_stop has failed".into()));
        ended.and(closed).map_err(Error::Refused)
    }

    fn end_recording(&self) -> Result<(), Refusal> {
        let dropped = if_on(|| requests::stop(self.owner))?.dropped;
        match dropped.samples + dropped.memory_events {
            0 => Ok(()),
            count => Err(failed(format!("{count} events were dropped: the output was too slow"))),
        }
    }
}

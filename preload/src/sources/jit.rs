//! Follows the JIT compiler: the lines of each trace, what it gives up, and its totals. Runs on the
//! thread of its VM, but for the pipeline's reading of a `Gauge`.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use ljprof_core::event::Function;
use ljprof_core::jit::{Counts, Flush, Settings};
use ljprof_core::luajit::layout::Compiler;
use ljprof_core::luajit::trace::aborts::Setback;
use ljprof_core::luajit::trace::parameters;
use ljprof_core::luajit::trace::watch::{Step, TraceRecorder};
use ljprof_core::luajit::{AboveNull, Memory};

use crate::pipeline::{JitGauge, News, PIPELINE};
use crate::registry::context::{Exclusive, Walking};
use crate::registry::lua_api::State;
use crate::registry::runtimes::BuildInfo;
use crate::registry::vms::{Code, Vm};
use crate::sys::pages::{FewPages, OnePage, Trusted};

/// The VM's thread counts with no lock and no message, and the pipeline's looks now and then.
struct Gauge {
    root_traces: AtomicU64,
    side_traces: AtomicU64,
    flushes: [AtomicU64; Flush::ALL.len()],
    /// It is held while the VM's memory is read.
    settings: Mutex<SettingsSource>,
}

enum SettingsSource {
    Open { compiler: &'static Compiler, global: u64 },
    Closed(Option<Settings>),
}

/// What a VM has attached. It has none while no pipeline knows it.
type Connection = Option<Arc<Gauge>>;

impl SettingsSource {
    fn read(&self) -> Option<Settings> {
        match *self {
            Self::Open { compiler, global } => {
                parameters::State::of(&OnePage::default(), compiler, global)?.settings()
            }
            Self::Closed(last) => last,
        }
    }
}

impl JitGauge for Gauge {
    fn read(&self) -> Option<(Counts, Settings)> {
        let counts = Counts {
            root_traces: self.root_traces.load(Relaxed),
            side_traces: self.side_traces.load(Relaxed),
            flushes: self.flushes.each_ref().map(|count| count.load(Relaxed)),
        };
        Some((counts, self.settings.lock().ok()?.read()?))
    }
}

impl Gauge {
    fn add(&self, counts: Counts) {
        let traces =
            [(&self.root_traces, counts.root_traces), (&self.side_traces, counts.side_traces)];
        for (total, count) in traces.into_iter().chain(self.flushes.iter().zip(counts.flushes)) {
            total.store(total.load(Relaxed) + count, Relaxed);
        }
    }
}

fn gauge(vm: &Vm) -> Option<&Gauge> {
    vm.attached.get::<Connection>()?.as_deref()
}

pub fn connect(vm: &Vm) -> Option<Arc<dyn JitGauge>> {
    let source = SettingsSource::Open { compiler: vm.build.compiler.as_ref()?, global: vm.global };
    let (root_traces, side_traces, flushes) = Default::default();
    let gauge = Arc::new(Gauge { root_traces, side_traces, flushes, settings: source.into() });
    vm.attached.add::<Connection>(Box::new(Some(gauge.clone())));
    Some(gauge)
}

/// Returns when the pipeline has stopped reading the VM's memory.
pub fn disconnect(vm: &Vm) {
    if let Some(gauge) = gauge(vm) {
        let mut source = gauge.settings.lock().unwrap_or_else(PoisonError::into_inner);
        *source = SettingsSource::Closed(source.read());
    }
}

/// For a forked child, where a thread that is gone may hold the gauge's lock.
pub fn abandon(vm: &Vm) {
    vm.attached.add::<Connection>(Box::new(None));
}

/// Takes a step of the recorder on the host's stack, with no system call. `None` leaves it to `follow`.
///
/// # Safety
/// The VM must be calling its recorder on this thread.
#[inline(always)]
pub unsafe fn try_follow(
    vm: &Vm,
    recorder: &TraceRecorder<impl Memory>,
    step: &Step,
) -> Option<()> {
    // SAFETY: the caller vouches for the thread, and nothing here changes the notes.
    let code = unsafe { vm.running_code(Walking::assume()) };
    vm.watcher.try_borrow_mut().ok()?.try_step(recorder, step, &code.definitions)
}

/// As `try_follow`, for a step that ends a trace.
///
/// # Safety
/// As for `follow`.
#[inline(always)]
pub unsafe fn try_end(vm: &Vm, state: State, step: &Step, exclusive: &Exclusive) -> Option<()> {
    // SAFETY: as in `follow`.
    let memory = AboveNull(unsafe { Trusted::new() });
    let (heap, compiler) = (vm.heap(&memory), vm.build.compiler.as_ref()?);
    let recorder = &TraceRecorder { heap, compiler, global: vm.global, thread: state.address() };
    let mut watcher = vm.watcher.try_borrow_mut().ok()?;
    let counts = vm.try_change_code(exclusive, |code| {
        watcher.try_end(recorder, step, &code.definitions, &mut code.traces)
    })??;
    gauge(vm).inspect(|gauge| gauge.add(counts));
    Some(())
}

/// # Safety
/// `state` must just have made this step of the VM's recorder.
pub unsafe fn follow(vm: &Vm, state: State, step: &Step, exclusive: &Exclusive) -> Option<()> {
    // SAFETY: the caller vouches for the moment, at which a recorder's pointers are sound or null.
    let memory = AboveNull(unsafe { Trusted::new() });
    let (heap, compiler) = (vm.heap(&memory), vm.build.compiler.as_ref()?);
    let recorder = &TraceRecorder { heap, compiler, global: vm.global, thread: state.address() };
    let mut watcher = vm.watcher.try_borrow_mut().ok()?;
    let mut setback =
        vm.change_code(exclusive, |Code { definitions, traces, pages, .. }| {
            let checked = Checked { pages, is_in_use: false.into() };
            let outcomes =
                watcher.step((recorder, vm.heap(&checked)), step, definitions, traces)?;
            let counts = std::mem::take(&mut outcomes.counts);
            gauge(vm).inspect(|gauge| gauge.add(counts));
            outcomes.setback.take()
        })??;
    name_builtins(&mut setback, vm.build);
    PIPELINE.get()?.post(News::Setback(vm.id, Box::new(setback)));
    Some(())
}

/// Most steps read nothing through it, and getting the pages ready can take a system call.
struct Checked<'a> {
    pages: &'a FewPages,
    is_in_use: Cell<bool>,
}

impl Memory for Checked<'_> {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        if !self.is_in_use.replace(true) {
            self.pages.doubt();
        }
        self.pages.read(address, into)
    }
}

fn name_builtins(setback: &mut Setback, build: &BuildInfo) {
    for (function, _) in setback.stack.iter_mut().chain([&mut setback.start]) {
        if let Function::Builtin { name, number } = function {
            let known = match *number {
                0 => build.lua_builtins.get(&name[..]),
                number => build.builtins.get(&(number as u8)),
            };
            *name = known.unwrap_or(name).clone();
        }
    }
}

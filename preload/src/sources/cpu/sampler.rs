//! Takes one thread's samples.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use libc::{siginfo_t, ucontext_t};
use ljprof_core::event::{Marker, Timer, VmState};
use ljprof_core::luajit::walk::{self, Code, Machine, NativeFrame, Outcome, RawFrame, Start};

use super::control::{Control, Weighed};
use super::observer::OBSERVER;
use super::this_thread::HeldTicks;
use super::{perf, posix};
use crate::pipeline::records::{self, SampledThread};
use crate::pipeline::{PIPELINE, Pipeline, Stopwatch};
use crate::registry::context::InHandler;
use crate::registry::tasks::Tasks;
use crate::registry::threads::{self, Interrupted, Thread};
use crate::registry::vms::Vm;
use crate::sources::stacks::{StackSender, View, Workspace};
use crate::sources::visitor::Visited;
use crate::sys::arch::Interrupt;
use crate::sys::errno::Errno;
use crate::sys::{clock, live_patch, local, process, signal_mask};
use std::sync::atomic::Ordering::Relaxed;

const RING_BYTES: usize = 2 << 20;
/// In a smaller heap, a whole collection can pass between two ticks, and its steps repeat.
const SMALLEST_HEAP_WITH_PAUSES: u64 = 4 << 20;

/// Attached to each thread that is sampled, and passed on with it.
struct Sampled {
    control: Arc<Control>,
    sampler: RefCell<Sampler>,
}

struct Sampler {
    /// The thread that the ring has last named, and its timer.
    named: Option<(u32, Timer)>,
    /// The global state of the last VM that a sample was in, or 0.
    last_global: u64,
    stacks: StackSender,
    workspace: Box<Workspace>,
}

/// Has the calling thread sampled, if it is not yet and the pipeline runs.
pub fn watch(thread: &Thread) {
    thread.tasks.thread.store(local::thread_id(), Relaxed);
    thread.tasks.read_thread_name();
    let sampled = thread.attached.get::<Sampled>().or_else(|| {
        announce(thread, PIPELINE.get().filter(|pipeline| pipeline.is_running())?).ok()
    });
    sampled.inspect(|sampled| sampled.control.enter());
}

/// For a thread that is ending. False if the pipeline is too far behind to hear that what the
/// thread leaves is freed.
pub fn unwatch(thread: &Thread) -> bool {
    thread.tasks.leave();
    thread.attached.get::<Sampled>().is_none_or(|sampled| {
        sampled.control.leave();
        sampled.control.can_retire()
    })
}

fn announce<'a>(thread: &'a Thread, pipeline: &'static Pipeline) -> io::Result<&'a Sampled> {
    let (writer, records) = records::channel(RING_BYTES, &pipeline.waker)?;
    let sampler = Sampler {
        named: None,
        last_global: 0,
        stacks: StackSender::new(writer),
        workspace: Workspace::new(),
    };
    signal_mask::ON_HOLD.get_or_init(|| pause);
    let control = Control::announce(pipeline, records, Box::new(Visited(thread.tasks.clone())));
    Ok(thread.attached.add(Box::new(Sampled { control, sampler: sampler.into() })))
}

impl Drop for Sampled {
    fn drop(&mut self) {
        self.control.retire();
    }
}

/// A tick that came while the kernel blocks SIGPROF would stay pending, for a `signalfd` to read.
fn pause(is_paused: bool) {
    let _errno = Errno::keep();
    let sampled = threads::current().and_then(|thread| thread.attached.get::<Sampled>());
    sampled.filter(|_| process::is_current()).inspect(|it| it.control.pause(is_paused));
}

/// Leaves the calling thread to its POSIX timer, whose signals the kernel discards at `exec`.
pub fn stop_perf_timer(thread: &Thread) {
    let _errno = Errno::keep();
    thread.attached.get::<Sampled>().inspect(|sampled| sampled.control.stop_perf());
}

/// Lends the ring of the thread's samples, so that what `work` sends has its place among them.
pub fn between_ticks(thread: &Thread, work: impl FnOnce(&mut StackSender, &mut Workspace)) {
    let _held = HeldTicks::new();
    if let Some(sampled) = thread.attached.get::<Sampled>()
        && let Ok(mut sampler) = sampled.sampler.try_borrow_mut()
    {
        let Sampler { stacks, workspace, .. } = &mut *sampler;
        work(stacks, workspace);
    }
}

/// Which of our timers sent the calling thread a signal, if one did. Signal-safe.
pub fn timer_of(info: &siginfo_t) -> Option<Timer> {
    if posix::has_sent(info) {
        return Some(Timer::Posix);
    }
    let sampled = threads::current().and_then(|thread| thread.attached.get::<Sampled>());
    let own = sampled.map_or(-1, |sampled| sampled.control.perf_number());
    perf::has_sent(info, own).then_some(Timer::Perf)
}

/// False if the signal is not from a timer of ours.
pub fn on_signal(handler: InHandler, info: &siginfo_t, context: &ucontext_t) -> bool {
    let Some(timer) = timer_of(info) else { return false };
    if let Some(thread) = threads::current() {
        thread.handle_signal(handler, |interrupted| {
            let _cost = Stopwatch::for_tick(timer);
            let at = Interrupt::of(context);
            let tasks = &thread.tasks;
            if let Some(Sampled { control, sampler }) = thread.attached.get()
                && let Ok(mut sampler) = sampler.try_borrow_mut()
                && let Some(Weighed { thread, timer, nanos }) =
                    control.tick(timer, at.ends_system_call)
                && sampler.name(thread, timer)
            {
                control.spent(sampler.sample(handler, tasks, nanos, at, interrupted));
                control.give_way();
            }
        });
    }
    true
}

impl Sampler {
    /// The ring hears of a thread only when it has a sample. False if there is no room.
    fn name(&mut self, thread: u32, timer: Timer) -> bool {
        if self.named != Some((thread, timer)) {
            let name = local::thread_name();
            let is_sent = self.stacks.records.thread(SampledThread { id: thread, timer, name });
            self.named = is_sent.then_some((thread, timer));
        }
        self.named.is_some()
    }

    /// Gives the time that it has taken.
    fn sample(
        &mut self,
        handler: InHandler,
        tasks: &Tasks,
        nanos: u64,
        at: Interrupt,
        interrupted: Interrupted,
    ) -> u64 {
        let frame = NativeFrame::interrupted(live_patch::unwindable(at.pc), at.general);
        let registers = frame.registers;
        let time = clock::now();

        let is_in_host = matches!(interrupted, Interrupted::Host(_));
        let (walking, start) = match interrupted {
            Interrupted::Host(walking) => Some((walking, Start::Interrupted(frame))),
            Interrupted::Detour(walking, registers) => {
                Some((walking, Start::Called { registers, cframe: 0 }))
            }
            Interrupted::Busy => None,
        }
        .unzip();
        let Workspace { frames, pages, unwinding } = &mut *self.workspace;
        pages.doubt();
        let mut view = View::new(pages, unwinding, walking);
        view.usually_in(self.last_global);
        frames.clear();
        let outcome @ Outcome { vm, state, .. } =
            start.map_or(Outcome::IN_HOST, |start| walk::walk(&view, start, true, frames));
        if !is_in_host || matches!(view.code(registers.pc), Code::Profiler) {
            // At the greatest depth there is no room, and the frame below takes the time.
            let _ = frames.try_insert(0, RawFrame::Marker(Marker::Profiler));
        }
        let vm = vm.and_then(|slot| view.vm_at(slot));
        self.last_global = vm.map_or(self.last_global, |vm| vm.global);
        let step =
            vm.filter(|_| state == VmState::Collector).and_then(|vm| step_of(vm, &view, tasks));
        let vm = vm.map(|vm| vm.id);
        let observer = OBSERVER.get();
        let intervals = observer.map_or(0, |observer| observer.count(handler, vm, state, nanos));
        if let Some(observer) = observer.filter(|_| intervals > 0) {
            observer.backtrace(handler, state, registers.pc, &mut |frames| {
                self.stacks.send(&view, frames);
                self.stacks.records.backtrace();
            });
        }
        self.stacks.send(&view, frames);
        self.stacks.labels.follow_thread_name(tasks);
        self.stacks.label(&view, tasks, tasks.current(), outcome);
        self.stacks.records.cpu((vm, state), time, nanos, intervals, step.unwrap_or(0));
        clock::now() - time
    }
}

/// A number that tells the collector's step from those around it, unless the program asked for it.
fn step_of(vm: &Vm, view: &View, tasks: &Tasks) -> Option<u64> {
    let heap = vm.heap(view);
    let is_wanted = !tasks.is_collecting.load(Relaxed)
        && heap.gc_state(vm.global)?.bytes >= SMALLEST_HEAP_WITH_PAUSES;
    // While a finalizer runs, the threshold is out of reach, and tells nothing.
    heap.gc_threshold(vm.global).filter(|&threshold| {
        is_wanted && Some(threshold / 64) < heap.gc_state(vm.global).map(|it| it.bytes)
    })
}

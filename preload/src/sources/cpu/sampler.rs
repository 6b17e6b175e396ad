//! Takes one thread's samples.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use libc::{siginfo_t, ucontext_t};
use ljprof_core::event::{Marker, Timer, VmState};
use ljprof_core::luajit::walk::{self, Code, Machine, Outcome, RawFrame, Start};

use super::observer::OBSERVER;
use super::pace::{Pace, Schedule, Tick};
use super::timer::{self, Timers};
use crate::pipeline::{News, PIPELINE, Pipeline, ThreadSource, records};
use crate::registry::context::InHandler;
use crate::registry::threads::{self, Interrupted, Thread};
use crate::sources::stacks::{StackSender, View, Workspace};
use crate::sys::arch::Interrupt;
use crate::sys::errno::Errno;
use crate::sys::{clock, local};

const RING_BYTES: usize = 2 << 20;

/// Attached to each thread that is sampled.
struct Sampled {
    pipeline: &'static Pipeline,
    schedule: Arc<Schedule>,
    sampler: RefCell<Sampler>,
}

struct Sampler {
    pace: Pace,
    stacks: StackSender,
    workspace: Box<Workspace>,
}

/// Has the calling thread sampled, if it is not yet and the pipeline runs.
pub fn watch(thread: &Thread) {
    if thread.attached.get::<Sampled>().is_none()
        && let Some(pipeline) = PIPELINE.get().filter(|pipeline| pipeline.is_running())
    {
        let _ = announce(thread, pipeline);
    }
}

fn announce(thread: &Thread, pipeline: &'static Pipeline) -> io::Result<()> {
    let (writer, records) = records::channel(RING_BYTES, &pipeline.waker)?;
    let schedule = Arc::<Schedule>::default();
    let (id, name) = (local::thread_id(), nix::sys::prctl::get_name().unwrap_or_default());
    let control = Box::new(Timers::new(id, schedule.clone()));
    let sampler = Sampler {
        pace: Pace::new(schedule.clone()),
        stacks: StackSender::new(writer),
        workspace: Workspace::new(),
    };
    // No timer fires before the pipeline has heard of the thread.
    thread.attached.add(Box::new(Sampled { pipeline, schedule, sampler: sampler.into() }));
    let name = name.as_bytes().into();
    pipeline.tell(News::ThreadStarted(ThreadSource { id, name, records, control }));
    Ok(())
}

impl Drop for Sampled {
    fn drop(&mut self) {
        self.pipeline.tell(News::ThreadEnded(local::thread_id()));
    }
}

/// Leaves the calling thread to its POSIX timer, whose signals the kernel discards at `exec`.
pub fn stop_perf_timer(thread: &Thread) {
    let _errno = Errno::keep();
    thread.attached.get::<Sampled>().inspect(|sampled| sampled.schedule.stop_perf());
}

/// False if the signal is not from a timer of ours.
pub fn on_signal(handler: InHandler, info: &siginfo_t, context: &ucontext_t) -> bool {
    let Some(timer) = timer::source(info) else { return false };
    if let Some(thread) = threads::current() {
        thread.handle_signal(handler, |interrupted| {
            if let Some(sampled) = thread.attached.get::<Sampled>()
                && let Ok(mut sampler) = sampled.sampler.try_borrow_mut()
            {
                sampler.tick(handler, timer, Interrupt::of(context), interrupted);
            }
        });
    }
    true
}

impl Sampler {
    fn tick(&mut self, handler: InHandler, timer: Timer, at: Interrupt, interrupted: Interrupted) {
        let Interrupt { registers, vm_base, vm_pc, ends_system_call } = at;
        let tick = Tick { timer, ends_system_call, cpu: clock::own_cpu() };
        let Some(nanos) = self.pace.weigh(tick) else { return };
        let time = clock::now();

        let is_in_host = matches!(interrupted, Interrupted::Host(_));
        let (walking, start) = match interrupted {
            Interrupted::Host(walking) => {
                Some((walking, Start::Interrupted { registers, vm_base, vm_pc }))
            }
            Interrupted::Detour(walking, registers) => {
                Some((walking, Start::Called { registers, cframe: 0 }))
            }
            Interrupted::Busy => None,
        }
        .unzip();
        let Workspace { frames, pages, unwinding } = &mut *self.workspace;
        pages.forget();
        let view = View::new(pages, unwinding, walking);
        frames.clear();
        let idle = Outcome { vm: None, state: VmState::Host };
        let Outcome { vm, state } =
            start.map_or(idle, |start| walk::walk(&view, start, true, frames));
        if !is_in_host || matches!(view.code(registers.pc), Code::Profiler) {
            // At the greatest depth there is no room, and the frame below takes the time.
            let _ = frames.try_insert(0, RawFrame::Marker(Marker::Profiler));
        }
        let vm = vm.and_then(|slot| view.vm_at(slot)).map(|vm| vm.id);
        let observer = OBSERVER.get();
        let intervals = observer.map_or(0, |observer| observer.count(handler, vm, state, nanos));
        if let Some(observer) = observer.filter(|_| intervals > 0) {
            observer.backtrace(handler, state, registers.pc, &mut |frames| {
                self.stacks.send(&view, frames);
                self.stacks.records.backtrace();
            });
        }
        self.stacks.send(&view, frames);
        self.stacks.records.cpu(vm, state, time, nanos, intervals);
        self.pace.spent(clock::now() - time);
    }
}

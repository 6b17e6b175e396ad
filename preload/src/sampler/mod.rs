//! Takes CPU samples. Runs in the SIGPROF handler: it neither allocates nor locks.

mod pace;
pub mod timer;

use std::io;
use std::sync::Arc;

use libc::{REG_RBP, REG_RBX, REG_RCX, REG_RDX, REG_RIP, REG_RSP, siginfo_t, ucontext_t};
use ljprof_core::event::{Marker, VmState};
use ljprof_core::luajit::walk::{self, Code, Machine, Outcome, RawFrame, Registers, Start};

pub use self::pace::Schedule;
use self::pace::{Pace, Tick};
use crate::stream::{self, Reader, Writer};
use crate::sys::{self, clock};
use crate::tarantool::ticks;
use crate::threads::{self, Place, Thread};
use crate::view::{View, Workspace};
use crate::{guard, vms};

const RING_BYTES: usize = 2 << 20;

pub struct Sampler {
    pace: Pace,
    stream: Writer,
    workspace: Box<Workspace>,
}

/// What the collector needs to have a thread sampled.
pub struct ThreadFacts {
    pub id: u32,
    pub name: Vec<u8>,
    pub schedule: Arc<Schedule>,
    pub reader: Reader,
}

/// False if the signal is not from a timer of ours.
pub fn on_signal(info: &siginfo_t, context: &ucontext_t) -> bool {
    let Some(timer) = timer::source(info) else { return false };
    if let Some(thread) = threads::current() {
        let sample = || {
            if let Ok(mut sampler) = thread.sampler.try_borrow_mut()
                && let Some(sampler) = sampler.as_deref_mut()
            {
                sampler.tick(thread, timer, context);
            }
        };
        // SAFETY: only this handler uses that stack, it runs with all signals blocked, and
        // `contain` stops every panic.
        unsafe { thread.handler_stack.run(|| _ = guard::contain(sample)) };
    }
    true
}

impl Sampler {
    /// For the calling thread. Not for the handler.
    pub fn new() -> io::Result<(Box<Self>, ThreadFacts)> {
        let (stream, reader) = stream::new(RING_BYTES)?;
        let schedule = Arc::<Schedule>::default();
        let name = nix::sys::prctl::get_name().map(|name| name.into_bytes()).unwrap_or_default();
        let sampler =
            Self { pace: Pace::new(schedule.clone()), stream, workspace: Workspace::new() };
        Ok((Box::new(sampler), ThreadFacts { id: sys::thread_id(), name, schedule, reader }))
    }

    fn tick(&mut self, thread: &Thread, timer: ljprof_core::event::Timer, context: &ucontext_t) {
        let register = |number: i32| context.uc_mcontext.gregs[number as usize] as u64;
        let registers =
            Registers { pc: register(REG_RIP), sp: register(REG_RSP), fp: register(REG_RBP) };
        // `syscall` leaves its return address in rcx.
        let tick = Tick {
            timer,
            ends_system_call: register(REG_RCX) == registers.pc,
            cpu: clock::own_cpu(),
        };
        let Some(nanos) = self.pace.weigh(tick) else { return };
        let time = clock::now();

        let Workspace { frames, pages, unwinding } = &mut *self.workspace;
        pages.forget();
        let view = View::new(pages, unwinding);
        let place = thread.place.get();
        let start = match place {
            Place::Host => Some(Start::Interrupted {
                registers,
                vm_base: register(REG_RDX),
                vm_pc: register(REG_RBX),
            }),
            Place::Detour => Some(Start::Called { registers: thread.caller.get(), cframe: 0 }),
            Place::Busy => None,
        };
        frames.clear();
        let idle = Outcome { vm: None, state: VmState::Host };
        let outcome = start.map_or(idle, |start| walk::walk(&view, start, true, frames));
        if place != Place::Host || matches!(view.code(registers.pc), Code::Profiler) {
            // At the greatest depth there is no room, and the frame below takes the time.
            let _ = frames.try_insert(0, RawFrame::Marker(Marker::Profiler));
        }
        let (vm, state) = (outcome.vm.and_then(vms::get).map(|vm| vm.id), outcome.state);
        let intervals = ticks::count(thread, vm, state, nanos);
        if intervals > 0 {
            ticks::backtrace(state, registers.pc, |frames| self.stream.backtrace(&view, frames));
        }
        self.stream.stack(&view, frames);
        self.stream.sample(vm, state, time, nanos, intervals);
        self.pace.spent(clock::now() - time);
    }
}

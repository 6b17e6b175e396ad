//! Chooses the allocations to record, and writes them to the VM's ring. Runs in the allocator hook.

use std::io;

use ljprof_core::event::{Block, Marker};
use ljprof_core::vm::heap::{Activity, Collector};
use ljprof_core::vm::walk::{self, RawFrame, Start};

use super::Demand;
use super::tracked::Tracked;
use crate::collector::{self, DOORBELL, Message};
use crate::stream::{self, Sampled, Writer};
use crate::sys::clock;
use crate::sys::pages::Trusted;
use crate::threads::Thread;
use crate::view::{View, Workspace};
use crate::vms::Vm;

const RING_BYTES: usize = 4 << 20;
/// We look at the clock and the collector at least this often, in bytes allocated.
const HEARTBEAT: u64 = 16 << 10;
const HEAP_PERIOD_NANOS: u64 = 2_000_000;
/// Denser sampling can outrun the collector, and like a full recording it then waits.
const DENSE_INTERVAL: u64 = 4096;
/// How many walks may rely on a page having been readable.
const WALKS_BETWEEN_CHECKS: u32 = 4096;

pub struct Recorder {
    /// The bytes left until the next sample or heartbeat. The hook counts it down too.
    pub(super) countdown: i64,
    pub(super) tracked: Tracked,
    /// The bytes from the end of the countdown to the next sample.
    beyond: u64,
    demand: Demand,
    random: fastrand::Rng,
    stream: Writer,
    last_look: Collector,
    last_look_nanos: u64,
    walks: u32,
}

impl Recorder {
    pub(super) fn new(vm: &Vm) -> io::Result<Box<Self>> {
        let (stream, reader) = stream::new(RING_BYTES)?;
        collector::send(Message::VmStream(vm.id, reader));
        Ok(Box::new(Self {
            countdown: 0,
            tracked: Tracked::default(),
            beyond: 0,
            demand: Demand::default(),
            random: fastrand::Rng::with_seed(clock::now() ^ vm.global),
            stream,
            last_look: Collector::default(),
            last_look_nanos: 0,
            walks: 0,
        }))
    }

    pub(super) fn configure(&mut self, demand: Demand, vm: &Vm) {
        if demand.interval == 0 {
            self.tracked = Tracked::default();
        }
        self.demand = demand;
        self.stream.ring.is_patient = demand.every || demand.interval < DENSE_INTERVAL;
        self.stream.interval(demand.interval);
        let gap = self.gap();
        self.count_down(gap);
        self.last_look_nanos = 0;
        self.look(vm, true);
    }

    /// Exponential gaps make each byte equally likely to be chosen, whatever came before it.
    fn gap(&mut self) -> u64 {
        match self.demand.interval {
            0 => u64::MAX,
            mean => ((-(1.0 - self.random.f64()).ln() * mean as f64).ceil() as u64).max(1),
        }
    }

    fn count_down(&mut self, gap: u64) {
        self.countdown = gap.min(HEARTBEAT) as i64;
        self.beyond = gap.saturating_sub(HEARTBEAT);
    }

    /// Takes the stack for an allocation to come, if that is to be recorded. True if it is sampled.
    #[inline]
    pub(super) fn prepare(&mut self, vm: &Vm, thread: &Thread, size: u64) -> bool {
        self.countdown = self.countdown.saturating_sub_unsigned(size);
        let is_beat = self.countdown <= 0;
        let is_sampled = is_beat && self.countdown.unsigned_abs() >= self.beyond;
        if is_beat {
            let gap =
                if is_sampled { self.gap() } else { self.beyond - self.countdown.unsigned_abs() };
            self.count_down(gap);
        }
        self.look(vm, is_beat);
        if is_sampled || self.demand.every {
            self.send_stack(vm, thread);
        }
        is_sampled
    }

    #[inline]
    pub(super) fn allocate(&mut self, vm: &Vm, thread: &Thread, block: Block) {
        let is_sampled = self.prepare(vm, thread, block.size);
        if is_sampled {
            self.tracked.insert(block.address);
        }
        if is_sampled || self.demand.every {
            self.stream.alloc(block, is_sampled);
        }
    }

    pub(super) fn resize(&mut self, old: Block, new: Block, is_sampled: bool) {
        let sampled = Sampled { old: self.tracked.remove(old.address), new: is_sampled };
        if is_sampled {
            self.tracked.insert(new.address);
        }
        if sampled.old || sampled.new || self.demand.every {
            self.stream.realloc(old, new, sampled);
        }
    }

    #[inline]
    pub(super) fn free(&mut self, vm: &Vm, thread: &Thread, block: Block) {
        let was_sampled = self.tracked.remove(block.address);
        if !was_sampled && !self.demand.every {
            return;
        }
        self.look(vm, false);
        // Whoever happens to drive the collector is not to blame for what it frees.
        let has_stack = self.demand.every
            && vm.heap(&own_state()).activity(vm.global) != Some(Activity::Collecting);
        if has_stack {
            self.send_stack(vm, thread);
        }
        self.stream.free(block, was_sampled, has_stack);
    }

    pub(super) fn refused(&mut self, vm: &Vm, thread: &Thread, size: u64) {
        self.look(vm, true);
        self.send_stack(vm, thread);
        self.stream.out_of_memory(size);
        DOORBELL.ring();
    }

    /// Reports a change in the collector's phase, which must come before the events that follow it.
    #[inline]
    fn look(&mut self, vm: &Vm, at_clock: bool) {
        let Some(now) = vm.heap(&own_state()).collector(vm.global) else { return };
        let is_new_phase = now.phase() != self.last_look.phase();
        if !is_new_phase && !at_clock {
            return;
        }
        let nanos = clock::now();
        if is_new_phase || nanos - self.last_look_nanos >= HEAP_PERIOD_NANOS {
            (self.last_look, self.last_look_nanos) = (now, nanos);
            self.stream.collector(nanos, now);
        }
        if is_new_phase {
            self.walks = 0;
        }
    }

    fn send_stack(&mut self, vm: &Vm, thread: &Thread) {
        let mut workspace = thread.workspace.borrow_mut();
        let Workspace { frames, pages, unwinding } =
            &mut **workspace.get_or_insert_with(Workspace::new);
        if self.walks.is_multiple_of(WALKS_BETWEEN_CHECKS) {
            pages.forget();
        }
        self.walks = self.walks.wrapping_add(1);
        let Some(view) = View::new(pages, unwinding) else { return };
        let cframe = vm.heap(&view).likely_cframe(vm.global);
        walk::walk(
            &view,
            Start::Called { registers: thread.caller.get(), cframe },
            !self.demand.every,
            frames,
        );
        match frames
            .iter()
            .position(|frame| !matches!(frame, RawFrame::Native { .. }))
            .map(|at| (at, frames[at]))
        {
            // What the compiler and the collector allocate for themselves belongs to no line.
            Some((_, RawFrame::Marker(Marker::Compiler | Marker::Collector))) => frames.truncate(1),
            // Above anything but C code, native frames are the VM's own way to its allocator.
            Some((at, RawFrame::Lua(_) | RawFrame::Trace { .. } | RawFrame::Builtin { .. })) => {
                _ = frames.drain(..at)
            }
            _ => {}
        }
        self.stream.stack(&view, frames);
    }
}

#[inline(always)]
fn own_state() -> Trusted {
    // SAFETY: it reads only the global state of the VM that is calling its allocator.
    unsafe { Trusted::new() }
}

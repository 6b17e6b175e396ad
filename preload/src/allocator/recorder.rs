//! Chooses the allocations to record, and writes them to the VM's ring. Runs in the allocator hook.

use std::io;

use ljprof_core::event::{Block, Marker};
use ljprof_core::luajit::heap::{Activity, GcFingerprint, GcState};
use ljprof_core::luajit::walk::cache::{Interner, Node, Reach, Site, StackCache};
use ljprof_core::luajit::walk::{self, Frames, RawFrame, Start};

use super::Demand;
use super::tracked::Tracked;
use crate::collector::{self, DOORBELL, Message};
use crate::stream::{self, Sampled, Writer};
use crate::sys::clock;
use crate::sys::pages::{Known, Pages, Trusted};
use crate::threads::{self, Thread};
use crate::view::{View, Workspace};
use crate::vms::Vm;

const RING_BYTES: usize = 4 << 20;
/// We look at the clock and the collector at least this often, in bytes allocated.
pub const HEARTBEAT: u64 = 16 << 10;
const HEAP_PERIOD_NANOS: u64 = 2_000_000;
/// Denser sampling can outrun the collector, and like a full recording it then waits.
const DENSE_INTERVAL: u64 = 4096;
/// How many walks may rely on a page having been readable.
const WALKS_BETWEEN_CHECKS: u64 = 4096;

/// A VM that ends sooner is not worth a cache's tables.
const WALKS_WITHOUT_CACHE: u64 = 64;

pub struct Recorder {
    /// The bytes left until the next sample or heartbeat. The hook counts it down too.
    pub(super) countdown: i64,
    pub(super) tracked: Tracked,
    /// The bytes from the end of the countdown to the next sample.
    beyond: u64,
    demand: Demand,
    random: fastrand::Rng,
    stream: Writer,
    last_look: GcState,
    last_look_nanos: u64,
    /// As of the last look, while every call is recorded.
    fingerprint: Option<GcFingerprint>,
    walks: u64,
    /// The count of walks at which the pages are next forgotten.
    next_check: u64,
    pages: Pages,
    cache: Option<Box<StackCache>>,
    /// The stream's generation and the count of traces that the cache holds for.
    cache_holds_for: (u64, u64),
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
            last_look: GcState::default(),
            last_look_nanos: 0,
            fingerprint: None,
            walks: 0,
            next_check: 0,
            pages: Pages::new(),
            cache: None,
            cache_holds_for: (0, 0),
        }))
    }

    pub(super) fn configure(&mut self, demand: Demand, vm: &Vm) {
        if demand.interval == 0 {
            self.tracked = Tracked::default();
        }
        self.demand = demand;
        self.cache = None;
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
            mean => ((-libm::log(1.0 - self.random.f64()) * mean as f64).ceil() as u64).max(1),
        }
    }

    fn count_down(&mut self, gap: u64) {
        self.countdown = gap.min(HEARTBEAT) as i64;
        self.beyond = gap.saturating_sub(HEARTBEAT);
    }

    /// Takes the stack for an allocation to come in place of the block at `old`, if that is to be
    /// recorded. True if it is sampled.
    #[inline]
    pub(super) fn prepare(&mut self, vm: &Vm, thread: &Thread, old: u64, size: u64) -> bool {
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
            self.send_stack(vm, thread, old, if is_sampled { Reach::Root } else { self.reach() });
        }
        is_sampled
    }

    #[inline]
    pub(super) fn allocate(&mut self, vm: &Vm, thread: &Thread, block: Block) {
        let is_sampled = self.prepare(vm, thread, 0, block.size);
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
            self.send_stack(vm, thread, 0, self.reach());
        }
        self.stream.free(block, was_sampled, has_stack);
    }

    pub(super) fn refused(&mut self, vm: &Vm, thread: &Thread, size: u64) {
        self.look(vm, true);
        self.send_stack(vm, thread, 0, Reach::Root);
        self.stream.out_of_memory(size);
        DOORBELL.ring();
    }

    /// Reports a change in the collector's phase, which must come before the events that follow it.
    #[inline]
    fn look(&mut self, vm: &Vm, at_clock: bool) {
        let Some(now) = vm.heap(&own_state()).gc_state(vm.global) else { return };
        if self.demand.every {
            self.fingerprint = vm.heap(&own_state()).gc_fingerprint(vm.global);
        }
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
            self.next_check = 0;
        }
    }

    /// For the calls that are recorded only because all are.
    #[inline(always)]
    fn reach(&self) -> Reach {
        if self.demand.whole_stacks { Reach::Root } else { Reach::Leaf }
    }

    /// `resized` is the block that is about to change, or 0.
    fn send_stack(&mut self, vm: &Vm, thread: &Thread, resized: u64, reach: Reach) {
        let mut workspace = thread.workspace.borrow_mut();
        let Workspace { frames, unwinding, .. } =
            &mut **workspace.get_or_insert_with(Workspace::new);
        self.walks += 1;
        if self.walks >= self.next_check {
            self.next_check = self.walks + WALKS_BETWEEN_CHECKS;
            self.pages.forget();
        }
        let view = View::new(&self.pages, unwinding);
        let grows_stack = resized != 0 && vm.heap(&view).likely_stack(vm.global) == Some(resized);
        let natives = !self.demand.every;
        if self.walks > WALKS_WITHOUT_CACHE && !grows_stack {
            let cache = self.cache.get_or_insert_with(|| Box::new(StackCache::new(natives)));
            let now = (self.stream.refresh(), vm.code().traces.count());
            if std::mem::replace(&mut self.cache_holds_for, now) != now {
                cache.forget();
            }
            let (heap, sp) = (vm.heap(&view), thread.caller.get().sp);
            let site = Site { heap, trusted: &own_state(), vm: vm.slot, global: vm.global, sp };
            if let Some(node) =
                cache.locate(&site, reach, &mut StreamInterner(&mut self.stream, &view), frames)
            {
                return self.stream.use_node(node);
            }
        }
        walk_stack(vm, thread, &view, natives, frames);
        if grows_stack && !matches!(frames.first(), Some(RawFrame::Marker(_))) {
            // At the greatest depth there is no room, and the frame below takes the bytes.
            let _ = frames.try_insert(0, RawFrame::Marker(Marker::StackGrowth));
        }
        self.stream.stack(&view, frames);
    }
}

fn walk_stack(vm: &Vm, thread: &Thread, view: &View, natives: bool, frames: &mut Frames) {
    let cframe = vm.heap(view).likely_cframe(vm.global);
    walk::walk(view, Start::Called { registers: thread.caller.get(), cframe }, natives, frames);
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
}

/// While every call is recorded, most are like one before. These methods record those on the host's
/// stack, with no allocation and no change to `errno`. `None` leaves the call to the ones above.
impl Recorder {
    /// For a block that the collector frees. It cannot panic.
    #[inline(always)]
    pub(super) fn recall_sweep(&mut self, block: Block) -> bool {
        self.is_routine(block)
            && self
                .fingerprint
                .as_ref()
                .is_some_and(|fingerprint| fingerprint.is_collecting(&own_state()))
            && self.stream.try_sweep(block)
    }

    #[inline(always)]
    pub(super) fn recall_free(&mut self, vm: &Vm, block: Block) -> Option<()> {
        self.is_routine(block).then(|| self.recall_stack(vm))??;
        self.stream.free(block, false, true);
        Some(())
    }

    /// As `prepare`, for an allocation that is not sampled, in place of `old`.
    #[inline(always)]
    pub(super) fn recall_place(&mut self, vm: &Vm, old: Block) -> Option<()> {
        self.is_routine(old).then(|| self.recall_stack(vm))??;
        (self.cache.as_ref()?.lua_stack() != old.address).then_some(())
    }

    /// Completes what `recall_place` began.
    #[inline(always)]
    pub(super) fn complete(&mut self, old: Block, new: Block) {
        // SAFETY: the allocator has just given the block. It may be a closure that is about to run.
        unsafe { self.pages.vouch_for(new.address) };
        match old.address {
            0 => self.stream.alloc(new, false),
            _ => self.stream.realloc(old, new, Sampled { old: false, new: false }),
        }
    }

    #[inline(always)]
    fn is_routine(&self, old: Block) -> bool {
        self.fingerprint.as_ref().is_some_and(|fingerprint| fingerprint.is_current(&own_state()))
            && !self.tracked.may_hold(old.address)
    }

    #[inline(always)]
    fn recall_stack(&mut self, vm: &Vm) -> Option<()> {
        match self.reach() {
            Reach::Root => self.recall_to_root(vm),
            Reach::Leaf => self.recall(vm, Reach::Leaf),
        }
    }

    /// Apart, since it needs many more registers than a leaf does.
    #[inline(never)]
    fn recall_to_root(&mut self, vm: &Vm) -> Option<()> {
        self.recall(vm, Reach::Root)
    }

    #[inline(always)]
    fn recall(&mut self, vm: &Vm, reach: Reach) -> Option<()> {
        let now = (self.stream.refresh(), vm.code().traces.count());
        let cache = self.cache.as_mut().filter(|_| self.cache_holds_for == now)?;
        let (known, sp) = (Known(&self.pages), threads::registers().sp);
        let heap = vm.heap(&known);
        let site = Site { heap, trusted: &own_state(), vm: vm.slot, global: vm.global, sp };
        self.stream.use_node(cache.recall(&site, reach)?);
        Some(())
    }
}

struct StreamInterner<'a>(&'a mut Writer, &'a View<'a>);

impl Interner for StreamInterner<'_> {
    fn extend(&mut self, parent: Node, caller: Option<RawFrame>, frames: &[RawFrame]) -> Node {
        self.0.extend(self.1, parent, caller, frames)
    }
}

#[inline(always)]
fn own_state() -> Trusted {
    // SAFETY: it reads only the state and the live stacks of the VM that is calling its allocator.
    unsafe { Trusted::new() }
}

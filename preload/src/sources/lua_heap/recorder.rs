//! Chooses the allocations to record, and writes them to the VM's ring. Runs in the allocator hook.

use crate::sources::snapshots;
use std::cell::RefCell;

use ljprof_core::event::{Block, Marker};
use ljprof_core::luajit::heap::{Activity, GcFingerprint, GcState};
use ljprof_core::luajit::walk::cache::{Reach, Site, StackCache};
use ljprof_core::luajit::walk::{self, Frames, MAX_DEPTH, RawFrame, Start, VmSlot};

use super::tracked::Tracked;
use crate::pipeline::records::{self, DENSE_INTERVAL, Sampled};
use crate::pipeline::{Demand, HEARTBEAT, News, PIPELINE, Stopwatch};
use crate::registry::context::{InAllocator, Walking};
use crate::registry::coroutines;
use crate::registry::threads::{self, Thread};
use crate::registry::vms::Vm;
use crate::sources::stacks::{NumberedStacks, SHALLOW_DEPTH, StackSender, View, Workspace};
use crate::sys::pages::{Known, Pages, Trusted};
use crate::sys::{arch, clock};

const RING_BYTES: usize = 4 << 20;
/// Past so many open VMs, each gets a smaller ring, which keeps no page that has been read.
const VMS_WITH_FULL_RINGS: VmSlot = 8;
const SMALL_RING_BYTES: usize = 1 << 20;
const HEAP_PERIOD_NANOS: u64 = 2_000_000;
/// How many walks may rely on a page having been readable.
const WALKS_BETWEEN_CHECKS: u64 = 4096;

/// A VM that ends sooner is not worth a cache's tables.
const WALKS_WITHOUT_CACHE: u64 = 64;
/// Nor is one of many, until it has shown itself to be busy.
const WALKS_WITHOUT_CACHE_AMONG_MANY: u64 = 1024;

/// One call of a VM to its allocator.
pub struct Call<'a> {
    pub vm: &'a Vm,
    pub thread: &'a Thread,
    pub context: InAllocator<'a>,
}

pub struct Recorder {
    /// The bytes left until the next sample or heartbeat. The stub counts it down too.
    pub(super) countdown: i64,
    pub(super) tracked: Tracked,
    /// The bytes from the end of the countdown to the next sample.
    beyond: u64,
    demand: Demand,
    random: fastrand::Rng,
    stacks: StackSender,
    numbered: NumberedStacks,
    last_look: GcState,
    last_look_nanos: u64,
    /// As of the last look, while every call is recorded.
    fingerprint: Option<GcFingerprint>,
    walks: u64,
    walks_without_cache: u64,
    /// The count of walks at which the pages are next forgotten.
    next_check: u64,
    pages: Pages,
    cache: Option<Box<StackCache>>,
    /// The sender's generation and the count of traces that the cache holds for.
    cache_holds_for: (u64, u64),
}

impl Recorder {
    pub(super) fn new(vm: &Vm) -> Option<Self> {
        let pipeline = PIPELINE.get()?;
        let is_one_of_many = vm.slot >= VMS_WITH_FULL_RINGS;
        let bytes = if is_one_of_many { SMALL_RING_BYTES } else { RING_BYTES };
        let (writer, mut reader) = records::channel(bytes, &pipeline.waker).ok()?;
        if is_one_of_many {
            reader.give_pages_back();
        }
        pipeline.tell(News::VmRecords(vm.id, reader));
        Some(Self {
            countdown: 0,
            tracked: Tracked::default(),
            beyond: 0,
            demand: Demand::default(),
            random: fastrand::Rng::with_seed(clock::now() ^ vm.global),
            stacks: StackSender::small(writer),
            numbered: NumberedStacks::default(),
            last_look: GcState::default(),
            last_look_nanos: 0,
            fingerprint: None,
            walks: 0,
            walks_without_cache: if is_one_of_many {
                WALKS_WITHOUT_CACHE_AMONG_MANY
            } else {
                WALKS_WITHOUT_CACHE
            },
            next_check: 0,
            pages: Pages::new(),
            cache: None,
            cache_holds_for: (0, 0),
        })
    }

    pub(super) fn configure(&mut self, demand: Demand, vm: &Vm) {
        if demand.interval == 0 {
            self.tracked = Tracked::default();
        }
        // A budget changes the interval alone, and often.
        let is_sampling = |demand: Demand| demand.interval > 0 && !demand.every;
        self.cache.take_if(|_| !(is_sampling(self.demand) && is_sampling(demand)));
        self.demand = demand;
        vm.needs_all_lines.set(demand.every);
        self.next_check = 0;
        self.stacks.records.set_patient(demand.every || demand.interval < DENSE_INTERVAL);
        self.stacks.records.interval(demand.interval);
        let gap = self.gap();
        self.count_down(gap);
        self.last_look_nanos = 0;
        self.look(vm, true);
    }

    /// Whether the stub chooses the calls that it sees.
    #[inline(always)]
    pub(super) fn is_sampling_only(&self) -> bool {
        !self.demand.every && self.demand.interval != 0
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

    /// Counts a call, unless it needs a record. It runs on the host's stack, and does not allocate.
    #[inline(always)]
    pub(super) fn let_pass(&mut self, vm: &Vm, old: u64, size: u64) -> bool {
        if self.tracked.holds(old) {
            return false;
        }
        let Some(excess) = size.checked_sub(self.countdown as u64) else {
            self.countdown -= size as i64;
            return true;
        };
        let phase = || vm.heap(&own_state()).gc_state(vm.global).map(GcState::phase);
        let is_plain_beat = excess < self.beyond
            && phase() == Some(self.last_look.phase())
            && clock::now() - self.last_look_nanos < HEAP_PERIOD_NANOS;
        if is_plain_beat {
            self.count_down(self.beyond - excess);
        }
        is_plain_beat
    }

    /// Takes the stack for an allocation to come in place of the block at `old`, if that is to be
    /// recorded. True if it is sampled.
    #[inline]
    pub(super) fn prepare(&mut self, call: &Call, old: u64, size: u64) -> bool {
        self.countdown = self.countdown.saturating_sub_unsigned(size);
        let is_beat = self.countdown <= 0;
        let is_sampled = is_beat && self.countdown.unsigned_abs() >= self.beyond;
        if is_beat {
            let gap =
                if is_sampled { self.gap() } else { self.beyond - self.countdown.unsigned_abs() };
            self.count_down(gap);
        }
        self.look(call.vm, is_beat);
        if is_beat {
            snapshots::note_heap_size(self.last_look.bytes.saturating_add(size));
        }
        if is_sampled || self.demand.every {
            self.send_stack(call, old, if is_sampled { Reach::Root } else { self.reach() });
        }
        is_sampled
    }

    #[inline]
    pub(super) fn allocate(&mut self, call: &Call, block: Block) {
        let is_sampled = self.prepare(call, 0, block.size);
        if is_sampled {
            self.tracked.insert(block.address);
        }
        if is_sampled || self.demand.every {
            self.stacks.records.alloc(block, is_sampled);
        }
    }

    pub(super) fn resize(&mut self, old: Block, new: Block, is_sampled: bool) {
        let sampled = Sampled { old: self.tracked.remove(old.address), new: is_sampled };
        if is_sampled {
            self.tracked.insert(new.address);
        }
        if sampled.old || sampled.new || self.demand.every {
            self.stacks.records.realloc(old, new, sampled);
        }
    }

    #[inline]
    pub(super) fn free(&mut self, call: &Call, block: Block) {
        let was_sampled = self.tracked.remove(block.address);
        if !was_sampled && !self.demand.every {
            return;
        }
        self.look(call.vm, false);
        // Whoever happens to drive the collector is not to blame for what it frees.
        let has_stack = self.demand.every
            && call.vm.heap(&own_state()).activity(call.vm.global) != Some(Activity::Collecting);
        if has_stack {
            self.send_stack(call, 0, self.reach());
        }
        self.stacks.records.free(block, was_sampled, has_stack);
    }

    pub(super) fn refused(&mut self, call: &Call, size: u64) {
        snapshots::after_refusal();
        self.look(call.vm, true);
        self.send_stack(call, 0, Reach::Root);
        self.stacks.records.out_of_memory(size);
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
            self.stacks.records.gc(nanos, now);
        }
        if is_new_phase {
            self.next_check = 0;
            self.cache.iter_mut().for_each(|cache| cache.forget_closures());
        }
    }

    /// For the calls that are recorded only because all are.
    #[inline(always)]
    fn reach(&self) -> Reach {
        if self.demand.whole_stacks { Reach::Root } else { Reach::Leaf }
    }

    /// `resized` is the block that is about to change, or 0.
    fn send_stack(&mut self, call: &Call, resized: u64, reach: Reach) {
        let _cost = (!self.demand.every).then(Stopwatch::for_allocation);
        let Call { vm, thread, context } = *call;
        let workspace = thread.attached.get_or_make(|| Box::new(RefCell::new(Workspace::new())));
        let Workspace { frames, pages, unwinding } = &mut **workspace.borrow_mut();
        self.stacks.grow_if_crowded();
        self.walks += 1;
        if self.walks >= self.next_check {
            self.next_check = self.walks + WALKS_BETWEEN_CHECKS;
            if self.demand.every { self.pages.forget() } else { self.pages.doubt() }
        }
        // Until a VM has shown itself to be busy, its own table stays untouched, and takes no memory.
        let is_busy = self.demand.every || self.walks > self.walks_without_cache;
        let pages = if is_busy {
            &self.pages
        } else {
            pages.doubt();
            pages
        };
        // SAFETY: the VM is calling its allocator on this thread.
        let code = unsafe { vm.running_code(context.walking()) };
        let view = View::new(pages, unwinding, Some(context.walking())).running(vm.slot, code);
        self.stacks.refresh();
        self.stacks.labels.follow_thread_name(&thread.tasks);
        let caller = || vm.heap(&view).calling_coroutine(vm.global, context.caller.sp);
        let own = coroutines::are_labelled()
            .then(|| code.coroutines.get(caller()?, thread.tasks.current()));
        self.stacks.label_current(&thread.tasks, own.flatten());
        let grows_stack = resized != 0 && vm.heap(&view).likely_stack(vm.global) == Some(resized);
        let natives = !self.demand.every;
        let is_folding = reach == Reach::Root && self.stacks.is_folding();
        if self.walks > self.walks_without_cache && !grows_stack && !is_folding {
            let cache = self.cache.get_or_insert_with(|| Box::new(StackCache::new(natives)));
            let (mut interner, generation) =
                self.numbered.interner(&mut self.stacks, &view, context);
            let now = (generation, code.traces.count());
            if std::mem::replace(&mut self.cache_holds_for, now) != now {
                cache.forget();
            }
            let (heap, sp) = (vm.heap(&view), context.caller.sp);
            let site = Site { heap, trusted: &own_state(), vm: vm.slot, global: vm.global, sp };
            let node = cache.locate(&site, reach, &mut interner, frames);
            drop(interner);
            if let Some(node) = node {
                return self.stacks.use_node(node);
            }
        }
        walk_stack(
            call,
            &view,
            natives,
            if is_folding { SHALLOW_DEPTH } else { MAX_DEPTH },
            frames,
        );
        if grows_stack && !matches!(frames.first(), Some(RawFrame::Marker(_))) {
            // At the greatest depth there is no room, and the frame below takes the bytes.
            let _ = frames.try_insert(0, RawFrame::Marker(Marker::StackGrowth));
        }
        self.stacks.send(&view, frames);
    }
}

fn walk_stack(call: &Call, view: &View, natives: bool, depth: usize, frames: &mut Frames) {
    let cframe = call.vm.heap(view).likely_cframe(call.vm.global);
    let start = Start::Called { registers: call.context.caller, cframe };
    walk::walk_to_depth(view, start, natives, depth, frames);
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
            && self.stacks.records.try_sweep(block)
    }

    #[inline(always)]
    pub(super) fn recall_free(&mut self, vm: &Vm, walking: Walking, block: Block) -> Option<()> {
        self.is_routine(block).then(|| self.recall_stack(vm, walking))??;
        self.stacks.records.free(block, false, true);
        Some(())
    }

    /// As `prepare`, for an allocation that is not sampled, in place of `old`.
    #[inline(always)]
    pub(super) fn recall_place(&mut self, vm: &Vm, walking: Walking, old: Block) -> Option<()> {
        self.is_routine(old).then(|| self.recall_stack(vm, walking))??;
        (self.cache.as_ref()?.lua_stack() != old.address).then_some(())
    }

    /// Completes what `recall_place` began.
    #[inline(always)]
    pub(super) fn complete(&mut self, old: Block, new: Block) {
        // SAFETY: the allocator has just given the block. It may be a closure that is about to run.
        unsafe { self.pages.vouch_for(new.address) };
        match old.address {
            0 => self.stacks.records.alloc(new, false),
            _ => self.stacks.records.realloc(old, new, Sampled { old: false, new: false }),
        }
    }

    #[inline(always)]
    fn is_routine(&self, old: Block) -> bool {
        self.fingerprint.as_ref().is_some_and(|fingerprint| fingerprint.is_current(&own_state()))
            && !self.tracked.may_hold(old.address)
    }

    #[inline(always)]
    fn recall_stack(&mut self, vm: &Vm, walking: Walking) -> Option<()> {
        match self.reach() {
            Reach::Root => self.recall_to_root(vm, walking),
            Reach::Leaf => self.recall(vm, walking, Reach::Leaf),
        }
    }

    /// Apart, since it needs many more registers than a leaf does.
    #[inline(never)]
    fn recall_to_root(&mut self, vm: &Vm, walking: Walking) -> Option<()> {
        self.recall(vm, walking, Reach::Root)
    }

    #[inline(always)]
    fn recall(&mut self, vm: &Vm, walking: Walking, reach: Reach) -> Option<()> {
        // SAFETY: the VM is calling its allocator on this thread.
        let code = unsafe { vm.running_code(walking) };
        let now = (self.stacks.refresh(), code.traces.count());
        let cache = self.cache.as_mut().filter(|_| self.cache_holds_for == now)?;
        let (known, sp) = (Known(&self.pages), arch::registers().sp);
        let heap = vm.heap(&known);
        let site = Site { heap, trusted: &own_state(), vm: vm.slot, global: vm.global, sp };
        self.stacks.use_node(cache.recall(&site, reach)?);
        let tasks = &threads::current()?.tasks;
        let own = match coroutines::are_labelled() {
            true => code.coroutines.get(heap.calling_coroutine(vm.global, sp)?, tasks.current()),
            false => None,
        };
        self.stacks.label_current(tasks, own);
        Some(())
    }
}

#[inline(always)]
fn own_state() -> Trusted {
    // SAFETY: it reads only the state and the live stacks of the VM that is calling its allocator.
    unsafe { Trusted::new() }
}

//! The VMs that we are attached to. Lookups are signal-safe.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use ljprof_core::event::VmId;
use ljprof_core::luajit::definitions::Definitions;
use ljprof_core::luajit::heap::{GcState, Heap};
use ljprof_core::luajit::trace::TraceMaps;
use ljprof_core::luajit::trace::watch::Watcher;
use ljprof_core::luajit::walk::VmSlot;

use crate::allocator::{self, Recorder};
use crate::attach::api::State;
use crate::attach::{BuildInfo, Runtime};
use crate::collector::{self, Message, VmFacts};
use crate::sys::pages::Pages;
use crate::{log, threads};

/// How many VMs can be open at once.
pub const SLOTS: usize = 4096;

/// Only the thread that is running a VM touches it, and a VM runs on one thread at a time.
pub struct Vm {
    pub id: VmId,
    pub slot: VmSlot,
    pub global: u64,
    pub runtime: &'static Runtime,
    pub build: &'static BuildInfo,
    pub is_closing: Cell<bool>,
    code: UnsafeCell<Code>,
    pub recorder: RefCell<Option<Box<Recorder>>>,
    pub open_files: RefCell<crate::lua::OpenFiles>,
}

/// What we have noted of a VM's code.
#[derive(Default)]
pub struct Code {
    pub definitions: Definitions,
    pub traces: TraceMaps,
    pub watcher: Watcher,
    /// What the watcher reads through, and the pruning of `definitions`.
    pub pages: Pages,
}

struct Slot {
    /// 0 while the slot is free.
    global: AtomicU64,
    vm: AtomicPtr<Vm>,
    /// Held while another thread looks at the VM, which must not be freed meanwhile.
    visited: AtomicBool,
}

static TABLE: [Slot; SLOTS] = [const {
    Slot {
        global: AtomicU64::new(0),
        vm: AtomicPtr::new(std::ptr::null_mut()),
        visited: AtomicBool::new(false),
    }
}; SLOTS];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static LAST_ID: AtomicU32 = AtomicU32::new(0);

/// Goes up whenever an address may have come to mean other code: what is cached by address is then
/// stale.
static CODE_EPOCH: AtomicU64 = AtomicU64::new(1);
/// Set for a LuaJIT that can load code behind our back. Nothing can then be cached.
static MISSES_LOADS: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn code_epoch() -> u64 {
    if MISSES_LOADS.load(Relaxed) {
        code_changed();
    }
    CODE_EPOCH.load(Relaxed)
}

pub fn code_changed() {
    CODE_EPOCH.fetch_add(1, Relaxed);
}

fn used() -> &'static [Slot] {
    &TABLE[..SLOTS_USED.load(Acquire)]
}

/// The calling thread must be running that VM.
#[inline]
pub fn get(slot: VmSlot) -> Option<&'static Vm> {
    // SAFETY: a VM is freed only by the thread that closes it, after its slot has been cleared.
    unsafe { TABLE.get(usize::from(slot))?.vm.load(Acquire).as_ref() }
}

/// The calling thread must be running that VM.
pub fn by_global(global: u64) -> Option<&'static Vm> {
    let closing = threads::current().and_then(|thread| thread.closing.get());
    if let Some(vm) = closing.filter(|vm| vm.global == global) {
        return Some(vm);
    }
    get(used().iter().position(|slot| slot.global.load(Relaxed) == global)? as VmSlot)
}

/// Starts to watch the VM of `state`.
pub fn open(state: State, global: u64, runtime: &'static Runtime, build: &'static BuildInfo) {
    let claim = |slot: &Slot| slot.global.compare_exchange(0, global, SeqCst, Relaxed).is_ok();
    let Some(index) = TABLE.iter().position(claim) else {
        static SAID: AtomicBool = AtomicBool::new(false);
        if !SAID.swap(true, Relaxed) {
            log::warn!("more than {SLOTS} VMs are open; the rest are not profiled");
        }
        return;
    };
    let vm = Box::leak(Box::new(Vm {
        id: VmId(LAST_ID.fetch_add(1, Relaxed) + 1),
        slot: index as VmSlot,
        global,
        runtime,
        build,
        is_closing: Cell::new(false),
        code: UnsafeCell::default(),
        recorder: RefCell::new(None),
        open_files: RefCell::default(),
    }));
    TABLE[index].vm.store(vm, Release);
    SLOTS_USED.fetch_max(index + 1, SeqCst);
    MISSES_LOADS.fetch_or(!build.shows_loads, Relaxed);
    code_changed();
    allocator::install(vm, state);
    collector::send(Message::VmOpened(vm.facts(false)));
}

/// Ends a VM's part in every recording. Its finalizers are yet to run.
pub fn begin_close(vm: &Vm, state: State) {
    let last_look = vm.heap(&Pages::new()).gc_state(vm.global);
    allocator::remove(vm, state);
    let slot = &TABLE[usize::from(vm.slot)];
    // Another thread can get this address for a new VM before `end_close` runs.
    slot.global.store(u64::MAX, SeqCst);
    while slot.visited.swap(true, Acquire) {
        std::thread::yield_now();
    }
    collector::close_vm(vm.id, last_look);
}

/// Frees what `begin_close` left, once the VM itself is gone.
pub fn end_close(slot: VmSlot) {
    let slot = &TABLE[usize::from(slot)];
    let vm = slot.vm.swap(std::ptr::null_mut(), SeqCst);
    // SAFETY: `open` leaked this box, and nothing can reach it now.
    drop(unsafe { Box::from_raw(vm) });
    slot.visited.store(false, Release);
    slot.global.store(0, SeqCst);
}

/// Looks at the collector of a VM that another thread may be running.
pub fn visit(slot: VmSlot, id: VmId) -> Option<GcState> {
    let visited = &TABLE[usize::from(slot)].visited;
    if visited.swap(true, Acquire) {
        return None;
    }
    let vm = get(slot).filter(|vm| vm.id == id);
    let collector = vm.and_then(|vm| vm.heap(&Pages::new()).gc_state(vm.global));
    visited.store(false, Release);
    collector
}

/// Only the forking thread lives on, so nothing else can be using a VM.
pub fn after_fork() {
    used().iter().for_each(|slot| slot.visited.store(false, Relaxed));
    all().for_each(allocator::after_fork);
}

fn all() -> impl Iterator<Item = &'static Vm> {
    (0..used().len()).filter_map(|index| get(index as VmSlot)).filter(|vm| !vm.is_closing.get())
}

/// Tells a forked child's collector of what it inherits.
pub fn announce_all() {
    threads::announce_current();
    for vm in all() {
        allocator::set_demand(vm.slot, allocator::first_demand());
        collector::send(Message::VmOpened(vm.facts(true)));
    }
}

impl Vm {
    #[inline(always)]
    pub fn heap<'a, M>(&self, memory: &'a M) -> Heap<'a, M> {
        Heap { memory, layout: &self.build.layout }
    }

    #[inline]
    pub fn code(&self) -> &Code {
        // SAFETY: it changes only in `change_code`, during which the sampler does not walk.
        unsafe { &*self.code.get() }
    }

    /// The thread's place must be `Busy`.
    pub fn change_code<T>(&self, change: impl FnOnce(&mut Code) -> T) -> T {
        // SAFETY: only this thread runs the VM, and it is not within a walk.
        change(unsafe { &mut *self.code.get() })
    }

    fn facts(&self, is_inherited: bool) -> VmFacts {
        let version = self.build.version.clone();
        VmFacts { id: self.id, slot: self.slot, version, is_inherited }
    }
}

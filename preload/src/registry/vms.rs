//! The VMs that we have hooked. Lookups are signal-safe.
//!
//! The table describes the address space, and so holds in a forked child as it is.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use ljprof_core::event::VmId;
use ljprof_core::luajit::definitions::Definitions;
use ljprof_core::luajit::heap::Heap;
use ljprof_core::luajit::trace::TraceMaps;
use ljprof_core::luajit::trace::watch::Watcher;
use ljprof_core::luajit::walk::VmSlot;

use super::attached::Attached;
use super::code_lock::{CodeLock, Reading};
use super::context::{Exclusive, InVm, Walking};
use super::coroutines::Coroutines;
use super::lua_api::State;
use super::runtimes::{self, BuildInfo, Runtime};
use super::slot_index::SlotIndex;
use super::{epochs, threads, visits};
use crate::sys::log;
use crate::sys::pages::FewPages;

/// How many VMs can be open at once.
pub const SLOTS: usize = 4096;

/// Only the thread that is running a VM changes it, and a VM runs on one thread at a time.
pub struct Vm {
    pub id: VmId,
    pub slot: VmSlot,
    pub global: u64,
    pub runtime: &'static Runtime,
    pub build: &'static BuildInfo,
    pub attached: Attached,
    pub watcher: RefCell<Watcher>,
    /// Whether a recording would sooner wait than have a trace with no lines.
    pub needs_all_lines: Cell<bool>,
    /// Whether it has opened its libraries unseen, and is yet to be offered our modules.
    pub lacks_modules: Cell<bool>,
    is_closing: Cell<bool>,
    /// The one thread that has been sampled in it: 0 before any, and `usize::MAX` after a second.
    sampled_thread: AtomicUsize,
    pub code_lock: CodeLock,
    code: UnsafeCell<Code>,
}

/// What we have noted of a VM's code and its coroutines.
#[derive(Default)]
pub struct Code {
    pub definitions: Definitions,
    pub traces: TraceMaps,
    pub coroutines: Coroutines,
    /// For the watcher's doubtful pointers, and the pruning of `definitions`.
    pub pages: FewPages,
}

pub struct CodeLease<'a> {
    code: &'a Code,
    _lock: Reading<'a>,
}

impl std::ops::Deref for CodeLease<'_> {
    type Target = Code;

    fn deref(&self) -> &Code {
        self.code
    }
}

struct Slot {
    /// 0 while the slot is free.
    global: AtomicU64,
    vm: AtomicPtr<Vm>,
}

static TABLE: [Slot; SLOTS] =
    [const { Slot { global: AtomicU64::new(0), vm: AtomicPtr::new(std::ptr::null_mut()) } }; SLOTS];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static LAST_ID: AtomicU32 = AtomicU32::new(0);
/// By global state.
static INDEX: SlotIndex = SlotIndex::new();

fn used() -> &'static [Slot] {
    &TABLE[..SLOTS_USED.load(Acquire)]
}

#[inline]
pub fn get(slot: VmSlot, _: InVm<'_>) -> Option<&Vm> {
    // SAFETY: a VM is freed only once it has closed, which the token rules out.
    unsafe { TABLE.get(usize::from(slot))?.vm.load(Acquire).as_ref() }
}

pub fn by_global(global: u64, in_vm: InVm<'_>) -> Option<&Vm> {
    let is_it = |&slot: &VmSlot| TABLE[usize::from(slot)].global.load(Relaxed) == global;
    let slot = match threads::current().and_then(|thread| thread.closing.get()) {
        Some((closing, slot)) if closing == global => slot,
        _ => INDEX.candidates(global).find(is_it)?,
    };
    get(slot, in_vm)
}

/// The VM of a state, in whichever LuaJIT, if we have hooked it.
///
/// # Safety
/// The state must be null, or live and used by no other thread for as long as the result is.
pub unsafe fn of_state(state: State) -> Option<&'static Vm> {
    runtimes::all().filter(|_| state.address() != 0).find_map(|runtime| {
        // SAFETY: the caller vouches for the state, and so for its VM.
        let (global, in_vm) = unsafe { (runtime.global_of(state)?, InVm::assume()) };
        by_global(global, in_vm).filter(|vm| std::ptr::eq(vm.runtime, runtime))
    })
}

/// # Safety
/// No other thread may be left, as in a forked child.
pub unsafe fn all() -> impl Iterator<Item = &'static Vm> {
    // SAFETY: no other thread can close one.
    let in_vm = unsafe { InVm::assume() };
    (0..used().len())
        .filter_map(move |slot| get(slot as VmSlot, in_vm))
        .filter(|vm| !vm.is_closing())
}

pub fn add<'a>(
    global: u64,
    runtime: &'static Runtime,
    build: &'static BuildInfo,
    earlier: Option<Definitions>,
    in_vm: InVm<'a>,
) -> Option<&'a Vm> {
    let claim = |slot: &Slot| {
        slot.global.load(Relaxed) == 0
            && slot.global.compare_exchange(0, global, SeqCst, Relaxed).is_ok()
    };
    let Some(index) = TABLE.iter().position(claim) else {
        static SAID: AtomicBool = AtomicBool::new(false);
        if !SAID.swap(true, Relaxed) {
            log::warn!("more than {SLOTS} VMs are open; the rest are not profiled");
        }
        return None;
    };
    let vm = Box::new(Vm {
        id: VmId(LAST_ID.fetch_add(1, Relaxed) + 1),
        slot: index as VmSlot,
        global,
        runtime,
        build,
        attached: Attached::default(),
        watcher: RefCell::default(),
        needs_all_lines: Cell::new(false),
        lacks_modules: earlier.is_some().into(),
        is_closing: Cell::new(false),
        sampled_thread: AtomicUsize::new(0),
        code_lock: CodeLock::default(),
        code: Code { definitions: earlier.unwrap_or_default(), ..Code::default() }.into(),
    });
    TABLE[index].vm.store(Box::into_raw(vm), Release);
    SLOTS_USED.fetch_max(index + 1, SeqCst);
    if !build.shows_loads {
        epochs::expect_hidden_loads();
    }
    epochs::code_changed(index as VmSlot);
    INDEX.insert(global, index as VmSlot);
    get(index as VmSlot, in_vm)
}

/// # Safety
/// The VM itself must be gone, and no reference to ours may be used again.
pub unsafe fn remove(slot: VmSlot) {
    let slot = &TABLE[usize::from(slot)];
    let vm = visits::exclude(|| slot.vm.swap(std::ptr::null_mut(), SeqCst));
    // SAFETY: `add` leaked this box, and nothing can reach it now.
    let vm = unsafe { Box::from_raw(vm) };
    INDEX.remove(vm.global, vm.slot);
    drop(vm);
    slot.global.store(0, SeqCst);
}

impl Vm {
    #[inline(always)]
    pub fn heap<'a, M>(&self, memory: &'a M) -> Heap<'a, M> {
        Heap { memory, layout: &self.build.layout }
    }

    /// # Safety
    /// This thread must be the one that is running the VM.
    #[inline]
    pub unsafe fn running_code<'a>(&'a self, _: Walking<'a>) -> &'a Code {
        // SAFETY: only this thread can change it, under an `Exclusive`, which no walk can be beside.
        unsafe { &*self.code.get() }
    }

    /// For any VM on this thread's stack, unless another thread is changing the notes.
    pub fn read_code<'a>(&'a self, _: Walking<'a>) -> Option<CodeLease<'a>> {
        let lock = self.code_lock.try_read()?;
        // SAFETY: the lease keeps out changes for as long as it lends this.
        Some(CodeLease { code: unsafe { &*self.code.get() }, _lock: lock })
    }

    pub fn change_code<T>(&self, _: &Exclusive, change: impl FnOnce(&mut Code) -> T) -> Option<T> {
        // SAFETY: the token keeps out this thread's walks, and the lock everyone else.
        self.code_lock.change(|| change(unsafe { &mut *self.code.get() }))
    }

    /// See [`CodeLock::try_change`].
    #[inline(always)]
    pub fn try_change_code<T>(
        &self,
        _: &Exclusive,
        change: impl FnOnce(&mut Code) -> T,
    ) -> Option<T> {
        // SAFETY: as in `change_code`.
        self.code_lock.try_change(|| change(unsafe { &mut *self.code.get() }))
    }

    /// Notes that the calling thread is in the VM, and tells whether another has been.
    pub fn is_shared(&self) -> bool {
        let this = threads::current().map_or(0, |thread| std::ptr::from_ref(thread) as usize);
        let known = self.sampled_thread.load(Relaxed);
        if this == 0 {
            return known == usize::MAX;
        }
        let now = if known == 0 || known == this { this } else { usize::MAX };
        if now != known {
            self.sampled_thread.store(now, Relaxed);
        }
        now != this
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.get()
    }

    /// Another thread can get this address for a new VM before ours is removed, so from now on it
    /// is found only by way of `Thread::closing`.
    pub fn begin_close(&self) {
        self.is_closing.set(true);
        TABLE[usize::from(self.slot)].global.store(u64::MAX, SeqCst);
    }
}

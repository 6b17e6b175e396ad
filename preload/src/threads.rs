//! What we keep for each host thread that runs Lua.

use std::arch::{asm, global_asm};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use ljprof_core::luajit::walk::Registers;
use once_cell::sync::OnceCell;

use crate::collector::{self, Message};
use crate::guard;
use crate::sampler::{Sampler, Schedule};
use crate::sys::stack::Stack;
use crate::sys::{self, Errno};
use crate::view::Workspace;
use crate::vms::Vm;

// Rust's own thread-locals go through `__tls_get_addr`, which can allocate. A preloaded library
// may use the initial-exec model, which is one load.
global_asm!(
    ".section .tbss,\"awT\",@nobits",
    ".balign 8",
    ".globl ljprof_thread",
    ".hidden ljprof_thread",
    "ljprof_thread: .zero 8",
    ".text",
);

/// Whose code a thread is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Host,
    /// Ours, called from `Thread::caller`, with the VM in a state that can be walked.
    Detour,
    /// Ours, changing what a walk would read.
    Busy,
}

/// Pages that are never touched cost nothing, so the stacks are generous.
const WORK_STACK: usize = 2 << 20;
const SIGNAL_STACK: usize = 512 << 10;

pub struct Thread {
    pub place: Cell<Place>,
    pub caller: Cell<Registers>,
    /// The VM that this thread is closing, which other threads can no longer find.
    pub closing: Cell<Option<&'static Vm>>,
    work_stack: Stack,
    pub handler_stack: Stack,
    /// Takes the kernel's signal frame, unless the host has a stack for that.
    alternate_stack: Stack,
    /// For the allocator hook. Both are made on our own stack, since they are large.
    pub workspace: RefCell<Option<Box<Workspace>>>,
    pub sampler: RefCell<Option<Box<Sampler>>>,
    schedule: RefCell<Option<Arc<Schedule>>>,
}

#[inline(always)]
fn slot() -> *mut *const Thread {
    let slot;
    // SAFETY: it only computes the address of this thread's copy of the variable.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0",
            "add {0}, qword ptr [rip + ljprof_thread@GOTTPOFF]",
            out(reg) slot,
            options(nostack, pure, readonly),
        );
    }
    slot
}

/// Signal-safe.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    // SAFETY: the slot holds null, or a thread that is freed only once the slot has been cleared.
    unsafe { slot().read_volatile().as_ref() }
}

fn set_current(thread: *const Thread) {
    // SAFETY: the slot is this thread's own.
    unsafe { slot().write_volatile(thread) };
}

#[inline(always)]
pub fn current_or_new() -> Option<&'static Thread> {
    current().or_else(create)
}

#[cold]
fn create() -> Option<&'static Thread> {
    let thread = guard::contain(Thread::new)?.ok()?;
    set_current(thread);
    thread.run(Place::Busy, || thread.start());
    Some(thread)
}

/// Runs our code on a stack of our own, as [`guard::contain`] does on the host's.
pub fn run_ours<T>(work: impl FnOnce() -> T) -> Option<T> {
    current_or_new()?.run(Place::Busy, work)
}

/// The forking thread lives on under a new id, and its samples need a new reader.
pub fn after_fork() {
    if let Some(thread) = current() {
        thread
            .run(Place::Busy, || std::mem::forget((thread.sampler.take(), thread.schedule.take())));
    }
}

/// Tells a new collector of this thread.
pub fn announce_current() {
    if let Some(thread) = current().filter(|thread| thread.sampler.borrow().is_none()) {
        thread.announce();
    }
}

/// The key whose destructor tells us that a thread is ending.
fn exit_key() -> Option<libc::pthread_key_t> {
    static KEY: OnceCell<Option<libc::pthread_key_t>> = OnceCell::new();
    *KEY.get_or_init(|| new_key(on_thread_exit))
}

pub fn new_key(destructor: unsafe extern "C" fn(*mut c_void)) -> Option<libc::pthread_key_t> {
    let mut key = 0;
    // SAFETY: the key outlives the call, and this library is never unloaded.
    (unsafe { libc::pthread_key_create(&mut key, Some(destructor)) } == 0).then_some(key)
}

unsafe extern "C" fn on_thread_exit(thread: *mut c_void) {
    let _errno = Errno::keep();
    set_current(std::ptr::null());
    // SAFETY: the key holds the box that `Thread::new` leaked, which no handler can now reach.
    let thread = unsafe { Box::from_raw(thread.cast::<Thread>()) };
    if alternate_stack().ss_sp == thread.alternate_stack.bottom() {
        set_alternate_stack(std::ptr::null_mut(), 0, libc::SS_DISABLE);
    }
    guard::contain(|| collector::send(Message::ThreadEnded(sys::thread_id())));
}

fn alternate_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only fills `stack`.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    stack
}

fn set_alternate_stack(ss_sp: *mut c_void, ss_size: usize, ss_flags: i32) {
    // SAFETY: a stack of ours is withdrawn before it is unmapped.
    unsafe { libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags, ss_size }, std::ptr::null_mut()) };
}

impl Thread {
    fn new() -> io::Result<&'static Self> {
        Ok(Box::leak(Box::new(Self {
            place: Cell::new(Place::Host),
            caller: Cell::default(),
            closing: Cell::new(None),
            work_stack: Stack::new(WORK_STACK)?,
            handler_stack: Stack::new(SIGNAL_STACK)?,
            alternate_stack: Stack::new(SIGNAL_STACK)?,
            workspace: RefCell::new(None),
            sampler: RefCell::new(None),
            schedule: RefCell::new(None),
        })))
    }

    fn start(&'static self) {
        if let Some(key) = exit_key() {
            // SAFETY: the key is live, and its destructor expects this pointer.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(self).cast()) };
        }
        if alternate_stack().ss_flags & libc::SS_DISABLE != 0 {
            set_alternate_stack(self.alternate_stack.bottom(), self.alternate_stack.size(), 0);
        }
        self.announce();
    }

    fn announce(&self) {
        if collector::is_running()
            && let Ok((sampler, facts)) = Sampler::new()
        {
            // No timer fires before the collector has heard of the thread.
            self.sampler.replace(Some(sampler));
            self.schedule.replace(Some(facts.schedule.clone()));
            collector::send(Message::ThreadStarted(facts));
        }
    }

    /// Leaves the thread to its POSIX timer, whose signals the kernel discards at `exec`.
    pub fn stop_perf_timer(&self) {
        if let Ok(schedule) = self.schedule.try_borrow()
            && let Some(schedule) = &*schedule
        {
            let _errno = Errno::keep();
            schedule.stop_perf();
        }
    }

    /// Runs our code on our own stack. `place` tells the sampler what it may do meanwhile.
    #[inline(always)]
    pub fn run<T>(&self, place: Place, work: impl FnOnce() -> T) -> Option<T> {
        if self.place.get() != Place::Host {
            return guard::contain(work);
        }
        let mut result = None;
        self.enter(place);
        // SAFETY: the place was `Host`, so the stack is free, and `contain` stops every panic.
        unsafe { self.work_stack.run(|| result = guard::contain(work)) };
        self.enter(Place::Host);
        result
    }

    /// As `run`, for work that walks the stack from `caller`. It does nothing within our own code.
    #[inline(always)]
    pub fn detour<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.place.get() != Place::Host {
            return None;
        }
        self.caller.set(registers());
        self.run(Place::Detour, work)
    }

    #[inline(always)]
    fn enter(&self, place: Place) {
        compiler_fence(SeqCst);
        self.place.set(place);
        compiler_fence(SeqCst);
    }
}

/// The registers of the calling function, from which its callers can be unwound.
#[inline(always)]
pub fn registers() -> Registers {
    let (pc, sp, fp);
    // SAFETY: it only reads registers.
    unsafe {
        asm!(
            "lea {0}, [rip]",
            "mov {1}, rsp",
            "mov {2}, rbp",
            out(reg) pc,
            out(reg) sp,
            out(reg) fp,
            options(nomem, preserves_flags),
        );
    }
    Registers { pc, sp, fp }
}

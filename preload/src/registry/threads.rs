//! What we keep for each host thread that runs Lua, and the stacks on which our code runs there.

use std::cell::Cell;
use std::ffi::c_void;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use ljprof_core::luajit::walk::{Registers, VmSlot};
use once_cell::sync::OnceCell;

use super::attached::Attached;
use super::context::{Exclusive, InAllocator, InHandler, InVm, Walking};
use super::spares::Spares;
use super::tasks::Tasks;
use crate::sys::alternate_stack::{self, AlternateStack};
use crate::sys::stack::Stack;
use crate::sys::{arch, cancellation, faults, guard, heap, local, signal_mask};

/// Pages that are never touched cost nothing, so the stacks are generous.
const WORK_STACK: usize = 2 << 20;
const SIGNAL_STACK: usize = 512 << 10;

/// What ended threads have left, so that a thread for each request costs no mapping.
static SPARES: Spares<Thread> = Spares::new();
const USUAL_SPARES: usize = 64;

/// Whose code a thread is running.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Host,
    /// Ours, called from `Thread::caller`, with the VM in a state that can be walked.
    Detour,
    /// Ours, changing what a walk would read.
    Busy,
}

/// What a signal has interrupted.
pub enum Interrupted<'a> {
    Host(Walking<'a>),
    /// Our code, which the host has called with these registers.
    Detour(Walking<'a>, Registers),
    Busy,
}

pub struct Thread {
    pub attached: Attached,
    /// As `attached`, for what still holds in a forked child.
    pub inherited: Attached,
    pub tasks: Arc<Tasks>,
    /// The global state and the slot of the VM that this thread is closing, which other threads
    /// can no longer find.
    pub closing: Cell<Option<(u64, VmSlot)>>,
    end: fn(&Self) -> bool,
    place: Cell<Place>,
    caller: Cell<Registers>,
    work_stack: Stack,
    handler_stack: Stack,
    alternate_stack: AlternateStack,
}

/// Signal-safe.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    let thread = local::with(|local| local.thread.load(Relaxed));
    // SAFETY: it is null, or a thread that is freed only once this has been cleared.
    unsafe { thread.cast::<Thread>().as_ref() }
}

fn set_current(thread: *const Thread) {
    compiler_fence(SeqCst);
    local::with(|local| local.thread.store(thread.cast_mut().cast(), Relaxed));
    compiler_fence(SeqCst);
}

/// Takes in the calling thread, and runs `begin` for it. It may get all that an ended thread had
/// attached. `end` runs as it ends, and says whether this is a good time to free that.
#[cold]
pub fn register(begin: impl FnOnce(&Thread), end: fn(&Thread) -> bool) -> Option<&'static Thread> {
    let make = || SPARES.take().map_or_else(|| Thread::new(end), |spare| Ok(&*Box::leak(spare)));
    let thread = guard::contain(make)?.ok()?;
    set_current(thread);
    thread.run(|| {
        thread.start();
        begin(thread);
    });
    Some(thread)
}

/// For a forked child, in which all that is attached belongs to the parent's session.
pub fn leave_parent() {
    current().inspect(|thread| thread.attached.abandon());
    SPARES.abandon();
}

unsafe extern "C" fn on_thread_exit(thread: *mut c_void) {
    set_current(std::ptr::null());
    // SAFETY: the key holds the box that `register` leaked, which no handler can now reach.
    let thread = unsafe { Box::from_raw(thread.cast::<Thread>()) };
    guard::contain_always(|| {
        let can_free = (thread.end)(&thread);
        thread.alternate_stack.withdraw();
        // One that has ended within our code may have left anything half-changed.
        if thread.place.get() == Place::Host {
            thread.closing.set(None);
            SPARES.keep(thread, if can_free { USUAL_SPARES } else { usize::MAX });
        }
    });
}

/// Its frame is large, and must not be part of one on a stack that may be small.
#[inline(never)]
fn contain_apart(work: impl FnOnce()) {
    guard::contain(work);
}

impl Thread {
    fn new(end: fn(&Self) -> bool) -> io::Result<&'static Self> {
        Ok(Box::leak(Box::new(Self {
            attached: Attached::default(),
            inherited: Attached::default(),
            tasks: Arc::default(),
            closing: Cell::new(None),
            end,
            place: Cell::new(Place::Host),
            caller: Cell::default(),
            work_stack: Stack::new(WORK_STACK)?,
            handler_stack: Stack::new(SIGNAL_STACK)?,
            alternate_stack: AlternateStack::new()?,
        })))
    }

    fn start(&'static self) {
        static EXIT_KEY: OnceCell<Option<libc::pthread_key_t>> = OnceCell::new();
        if let Some(key) = *EXIT_KEY.get_or_init(|| local::new_key(on_thread_exit)) {
            // SAFETY: the key is live, and its destructor expects this pointer.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(self).cast()) };
        }
        self.alternate_stack.install();
        signal_mask::adopt();
    }

    pub fn is_in_host(&self) -> bool {
        self.place.get() == Place::Host
    }

    /// Runs our code on our own stack, as [`guard::contain`] does on the host's.
    #[inline(always)]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        match self.place.get() {
            Place::Host => self.leave_host(Place::Busy, work),
            _ => guard::contain(work),
        }
    }

    /// As `run`, for work that changes what a walk reads. It does nothing within a walk.
    #[inline(always)]
    pub fn run_exclusive<T>(&self, work: impl FnOnce(&Exclusive) -> T) -> Option<T> {
        (self.place.get() != Place::Detour).then(|| self.run(|| work(&Exclusive::new())))?
    }

    /// As `run_exclusive`, on the host's stack, for work that [`guard::catch`] is enough for. It
    /// does nothing within our own code.
    #[inline(always)]
    pub fn exclusive_in_place<T>(&self, work: impl FnOnce(&Exclusive) -> T) -> Option<T> {
        self.is_in_host().then(|| self.unseen(|| guard::catch(|| work(&Exclusive::new()))))?
    }

    /// As `run`, for work that walks the stack from here. It does nothing within our own code.
    #[inline(always)]
    pub fn detour<T>(&self, _: InVm, work: impl FnOnce(InAllocator) -> T) -> Option<T> {
        if self.place.get() != Place::Host {
            return None;
        }
        self.caller.set(arch::registers());
        self.leave_host(Place::Detour, || work(InAllocator::new(self.caller.get())))
    }

    /// For work during which the handler must not begin a walk. Signal-safe.
    #[inline(always)]
    pub fn unseen<T>(&self, work: impl FnOnce() -> T) -> T {
        let place = self.place.get();
        self.enter(Place::Busy);
        let result = work();
        self.enter(place);
        result
    }

    /// Runs the handler's work on a stack of ours. An allocation there is reported as a bug.
    #[inline(always)]
    pub fn handle_signal<'a>(&self, handler: InHandler<'a>, work: impl FnOnce(Interrupted<'a>)) {
        let interrupted = match self.place.get() {
            Place::Host => Interrupted::Host(handler.walking()),
            Place::Detour => Interrupted::Detour(handler.walking(), self.caller.get()),
            Place::Busy => Interrupted::Busy,
        };
        let work = || heap::without_allocating(|| work(interrupted));
        let work = || contain_apart(work);
        // There, the kernel puts the frame of a fault below ours, and not over it.
        if alternate_stack::room() >= SIGNAL_STACK / 2 {
            return work();
        }
        if faults::have_been_handled() {
            signal_mask::change_real(libc::SIG_BLOCK, faults::MASK);
            faults::note_mask(faults::MASK);
        }
        // SAFETY: only the handler uses that stack, it runs with all signals blocked, and
        // `contain` stops every panic.
        unsafe { self.handler_stack.run(work) };
    }

    #[inline(always)]
    fn leave_host<T>(&self, place: Place, work: impl FnOnce() -> T) -> Option<T> {
        let mut result = None;
        cancellation::postponed(|| {
            self.enter(place);
            // SAFETY: the place was `Host`, so the stack is free, and `contain` stops every panic.
            unsafe { self.work_stack.run(|| result = guard::contain(work)) };
            self.enter(Place::Host);
        });
        result
    }

    #[inline(always)]
    fn enter(&self, place: Place) {
        compiler_fence(SeqCst);
        self.place.set(place);
        compiler_fence(SeqCst);
    }
}

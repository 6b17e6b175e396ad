//! The fibers and the requests that a thread runs. Only that thread changes them, but its signal
//! handler and the pipeline's thread read them. So each is kept for good, and used again.

use std::ptr::{from_ref, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use arrayvec::ArrayVec;
use ljprof_core::labels::{self, KEY_BYTES, MOST_OWN, VALUE_BYTES, packed};
use ljprof_core::luajit::walk::Registers;
use once_cell::race::OnceBox;

use crate::sys::shared_text::SharedText;

const LABEL_BYTES: usize = 2 + KEY_BYTES + VALUE_BYTES;
type OneLabel = SharedText<{ LABEL_BYTES.div_ceil(8) }>;
/// The one more says that there were too many.
type OwnLabels = SharedText<{ ((MOST_OWN + 1) * LABEL_BYTES).div_ceil(8) }>;
pub const MOST_OWN_BYTES: usize = OwnLabels::BYTES;
/// The most that one event's labels take, packed.
pub const MOST_LABEL_BYTES: usize = 3 * OneLabel::BYTES + MOST_OWN_BYTES;

/// Stands for a time at which nothing was recorded, and the clock was not read.
pub const UNTIMED: u64 = 1;

#[derive(Default)]
pub struct Tasks {
    /// The id of the thread that has them, or 0.
    pub thread: AtomicU32,
    /// When the running task got the thread, or 0.
    pub run_since: AtomicU64,
    /// Whether the thread has an event loop, which runs whenever no task does.
    pub has_loop: AtomicBool,
    /// Whether it is in `lua_gc`.
    pub is_collecting: AtomicBool,
    thread_name: OneLabel,
    current: AtomicPtr<Task>,
    stamp: AtomicU64,
    newest_suspension: AtomicPtr<Suspension>,
}

#[derive(Default)]
pub struct Task {
    /// The fiber's name, or the request's phase.
    role: OneLabel,
    request: OneLabel,
    own: OnceBox<OwnLabels>,
    /// Tells its request from all others of the thread, or is 0.
    serial: AtomicU64,
    /// Whether it ends with its work, unlike a fiber of a pool.
    pub is_single_use: AtomicBool,
    /// The coroutine that nginx has begun it with.
    pub root: AtomicU64,
}

/// A task, or one of a request's light threads, that waits.
#[derive(Default)]
pub struct Suspension {
    /// The start of what is yet to be reported, or 0 if nothing waits. Whoever changes it reports.
    pub since: AtomicU64,
    began: AtomicU64,
    task: AtomicPtr<Task>,
    place: [AtomicU64; 4],
    older: Option<&'static Suspension>,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// The word at `mark` holds the task's address, until another fiber gets the stack.
    Stack {
        registers: Registers,
        mark: u64,
    },
    Coroutine(u64),
}

#[inline(always)]
fn set_label(text: &OneLabel, key: &[u8], value: &[u8]) {
    let mut bytes = ArrayVec::<u8, LABEL_BYTES>::new();
    packed::write(key, value, |piece| _ = bytes.try_extend_from_slice(piece));
    text.set(&bytes);
}

#[inline(always)]
fn kept<T>(pointer: &AtomicPtr<T>) -> Option<&'static T> {
    // SAFETY: every such pointer in this file is null, or was made of a static reference.
    unsafe { pointer.load(Acquire).as_ref() }
}

impl Tasks {
    #[inline(always)]
    pub fn current(&self) -> Option<&'static Task> {
        kept(&self.current)
    }

    #[inline(always)]
    pub fn set_current(&self, task: Option<&'static Task>) {
        self.current.store(task.map_or(null_mut(), |task| from_ref(task).cast_mut()), Release);
        self.relabel();
    }

    /// It changes whenever the labels of what runs may have.
    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        self.stamp.load(Relaxed)
    }

    #[inline(always)]
    pub fn relabel(&self) {
        self.stamp.store(self.stamp() + 1, Release);
    }

    /// On the tasks' own thread. Signal-safe.
    pub fn read_thread_name(&self) {
        let name = crate::sys::local::thread_name();
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        set_label(&self.thread_name, labels::THREAD, name);
        self.relabel();
    }

    #[inline]
    pub fn set_role(&self, task: &Task, key: &[u8], value: &[u8]) {
        set_label(&task.role, key, value);
        self.relabel();
    }

    #[inline]
    pub fn name_request(&self, task: &Task, key: &[u8], value: &[u8]) {
        set_label(&task.request, key, value);
        self.relabel();
    }

    /// Leaves the task only its role.
    #[inline]
    pub fn reset(&self, task: &Task, is_request: bool) {
        task.request.set(&[]);
        task.own.get().inspect(|own| own.set(&[]));
        self.relabel();
        task.serial.store(if is_request { self.stamp() } else { 0 }, Relaxed);
    }

    /// Allocates.
    pub fn set_own(&self, task: &Task, labels: &[u8]) {
        task.own.get_or_init(Box::default).set(labels);
        self.relabel();
    }

    /// Those that we give, packed. With room for [`MOST_LABEL_BYTES`], it is signal-safe.
    pub fn append_automatic(&self, task: Option<&Task>, bytes: &mut Vec<u8>) {
        let of_task = task.into_iter().flat_map(|task| [&task.role, &task.request]);
        of_task.chain([&self.thread_name]).for_each(|label| label.append_to(bytes));
    }

    /// Allocates.
    pub fn new_suspension(&self) -> &'static Suspension {
        let new = Box::leak(Box::new(Suspension {
            older: kept(&self.newest_suspension),
            ..Suspension::default()
        }));
        self.newest_suspension.store(new, Release);
        new
    }

    pub fn suspensions(&self) -> impl Iterator<Item = &'static Suspension> {
        std::iter::successors(kept(&self.newest_suspension), |newer| newer.older)
    }

    /// As their thread ends.
    pub fn leave(&self) {
        self.thread.store(0, Relaxed);
        self.run_since.store(0, Relaxed);
        self.has_loop.store(false, Relaxed);
        self.set_current(None);
        self.suspensions().for_each(|suspension| suspension.since.store(0, Relaxed));
    }
}

impl Task {
    #[inline]
    pub fn serial(&self) -> u64 {
        self.serial.load(Relaxed)
    }

    pub fn append_own(&self, bytes: &mut Vec<u8>) {
        self.own.get().inspect(|own| own.append_to(bytes));
    }
}

impl Suspension {
    #[inline]
    pub fn begin(&self, task: &'static Task, place: Place, now: u64) {
        let words = match place {
            Place::Stack { registers: Registers { pc, sp, fp }, mark } => [mark, pc, sp, fp],
            Place::Coroutine(coroutine) => [0, coroutine, 0, 0],
        };
        self.place.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        self.task.store(from_ref(task).cast_mut(), Relaxed);
        self.began.store(now, Relaxed);
        self.since.store(now, Release);
    }

    pub fn began(&self) -> u64 {
        self.began.load(Relaxed)
    }

    pub fn task(&self) -> Option<&'static Task> {
        kept(&self.task)
    }

    pub fn place(&self) -> Place {
        match self.place.each_ref().map(|word| word.load(Relaxed)) {
            [0, coroutine, ..] => Place::Coroutine(coroutine),
            [mark, pc, sp, fp] => Place::Stack { registers: Registers { pc, sp, fp }, mark },
        }
    }
}

//! The thread that owns every recording, and the ways to reach it from the others.
//!
//! It drains the rings, names and numbers the stacks, encodes each recording's events, and hands
//! the chunks to that recording's writer. It never waits for a disk.

mod aborts;
mod blocks;
mod bypass;
mod chapter;
mod cycles;
pub mod last_words;
mod plan;
mod progress;
mod recording;
pub mod requests;
mod sources;
mod worker;

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded, unbounded};
use ljprof_core::event::{Text, VmId};
use ljprof_core::luajit::heap::GcState;
use ljprof_core::luajit::trace::aborts::Abort;
use ljprof_core::luajit::walk::VmSlot;
use ljprof_core::settings::Options;

pub use self::plan::{MakeFormat, Owner, Plan};
use self::requests::{Answer, Request};
use self::worker::Worker;
use crate::output::Report;
use crate::sampler::ThreadFacts;
use crate::stream::Reader;
use crate::sys::doorbell::Doorbell;
use crate::sys::{background, describe};
use crate::{allocator, guard, log};

/// How long the host waits for its file to be opened, so that it is named before the host speaks.
const START_PATIENCE: Duration = Duration::from_millis(200);
/// How long a host that is closing a VM, or exiting, waits for a disk.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
const EXIT_PATIENCE: Duration = Duration::from_secs(3);

pub static DOORBELL: Doorbell = Doorbell::new();

/// Null until the thread is launched. A forked child gets a new one.
static MAILBOX: AtomicPtr<Sender<Message>> = AtomicPtr::new(null_mut());
/// The options of the process's own recording while it runs, for a forked child to go on with.
static INHERITANCE: AtomicPtr<Options> = AtomicPtr::new(null_mut());
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static TOGGLES: AtomicU32 = AtomicU32::new(0);

/// An answer that nobody waits for any longer is dropped.
pub type Reply<T> = Sender<T>;

pub struct VmFacts {
    pub id: VmId,
    pub slot: VmSlot,
    pub version: Text,
    /// Made before a fork, by the parent.
    pub is_inherited: bool,
}

pub enum Message {
    VmOpened(VmFacts),
    VmStream(VmId, Reader),
    VmClosing {
        vm: VmId,
        last_look: Option<GcState>,
        reply: Reply<()>,
    },
    /// With the name of the builtin that it came to, if any.
    TraceAborted(VmId, Box<Abort>, Option<Text>),
    ThreadStarted(ThreadFacts),
    ThreadEnded(u32),
    /// From the writer of the recording with this number.
    Written(u64, Report),
    Request(Request, Reply<Answer>),
    /// From a thread that cannot reach the host's stderr.
    Warning(String),
    Exit(Reply<()>),
}

/// Why the thread is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    FirstVm,
    Fork,
}

fn mailbox() -> Option<&'static Sender<Message>> {
    // SAFETY: a mailbox is never freed.
    unsafe { MAILBOX.load(SeqCst).as_ref() }
}

pub fn is_running() -> bool {
    mailbox().is_some()
}

/// Allocates.
pub fn send(message: Message) {
    if mailbox().is_some_and(|mailbox| mailbox.send(message).is_ok()) {
        DOORBELL.ring();
    }
}

/// As `send`, for news that can wait until the collector next wakes.
pub fn post(message: Message) {
    if mailbox().is_some_and(|mailbox| mailbox.send(message).is_ok() && mailbox.len() >= 64) {
        DOORBELL.ring();
    }
}

/// Sends a request, and waits so long for its answer.
pub fn ask<T>(patience: Duration, request: impl FnOnce(Reply<T>) -> Message) -> Option<T> {
    let (reply, answer) = bounded(1);
    send(request(reply));
    answer.recv_timeout(patience).ok()
}

/// Starts or stops the process's own recording. Signal-safe.
pub fn toggle() {
    TOGGLES.fetch_add(1, SeqCst);
    DOORBELL.ring();
}

/// Starts the thread, and with `options` the process's own recording.
pub fn launch(origin: Origin, options: Option<Options>) {
    crate::output::captures::start_ledger();
    let (sender, receiver) = unbounded();
    let (started, answer) = bounded(1);
    let plan = options.map(|options| Plan::capture(Owner::Process, options, origin));
    // The rings hold what happens until the thread is up.
    allocator::set_first_demand(plan::demand(plan.iter(), None));
    IS_RECORDING.store(plan.is_some(), SeqCst);
    bequeath(plan.as_ref().map(|plan| &plan.options));
    MAILBOX.store(Box::into_raw(Box::new(sender)), SeqCst);
    let is_awaited = plan.is_some() && origin == Origin::FirstVm;
    match background::spawn("ljprof", move || Worker::new(origin, receiver).run(plan, started)) {
        Ok(_) if is_awaited => _ = answer.recv_timeout(START_PATIENCE),
        Ok(_) => {}
        Err(error) => {
            guard::give_up(format_args!("no thread can be started ({})", describe(&error)))
        }
    }
}

fn bequeath(options: Option<&Options>) {
    let new = options.map_or(null_mut(), |options| Box::into_raw(Box::new(options.clone())));
    let old = INHERITANCE.swap(new, SeqCst);
    if !old.is_null() {
        // SAFETY: it was boxed here. Only a forked child reads it, and has a copy of its own.
        drop(unsafe { Box::from_raw(old) });
    }
}

/// Forgets the parent's thread. If it had one, gives the options that it was recording with.
pub fn after_fork() -> Option<Option<Options>> {
    let was_running = !MAILBOX.swap(null_mut(), SeqCst).is_null();
    IS_RECORDING.store(false, SeqCst);
    TOGGLES.store(0, SeqCst);
    last_words::after_fork();
    allocator::set_first_demand(Default::default());
    // SAFETY: it is null or a live box, which no other thread is left to free.
    was_running.then(|| unsafe { INHERITANCE.load(SeqCst).as_ref() }.cloned())
}

pub fn close_vm(vm: VmId, last_look: Option<GcState>) {
    let patience = if IS_RECORDING.load(SeqCst) { CLOSE_PATIENCE } else { Duration::ZERO };
    ask(patience, |reply| Message::VmClosing { vm, last_look, reply });
}

/// Completes every file, as the process exits.
pub fn finish() {
    if is_running() && ask(EXIT_PATIENCE, Message::Exit).is_none() && !guard::has_failed() {
        log::warn!("the disk is too slow to wait for, so the capture ends early");
    }
}

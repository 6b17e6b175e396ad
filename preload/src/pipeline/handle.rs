//! What the pipeline's thread shares with the others.

use ljprof_core::snapshot::Origins;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use ljprof_core::event::VmId;
use ljprof_core::luajit::heap::GcState;
use ljprof_core::settings::Options;
use once_cell::sync::OnceCell;

use super::flush::Flush;
use super::message::{Message, Reply};
use super::native_feed::NativeFeed;
use super::sinks::SharedLedger;
use super::source::{Costs, Demand, News, Sampling, Timing};
use crate::sys::credentials::Credentials;
use crate::sys::current::Current;
use crate::sys::waker::Waker;
use crate::sys::{clock, guard, log};

/// How long a host that is closing a VM, or exiting, waits for a disk.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
const EXIT_PATIENCE: Duration = Duration::from_secs(3);

/// A host that lives at its limit of memory is not held up at each refusal.
const OOM_GAP_NANOS: u64 = 10 * clock::SECOND;
/// With so many messages waiting, no new source is admitted.
const LONGEST_INBOX: usize = 4096;

pub static PIPELINE: Current<Pipeline> = Current::none();

#[derive(Default)]
pub struct Pipeline {
    pub waker: Waker,
    pub sampling: Sampling,
    pub timing: Timing,
    pub native: NativeFeed,
    /// How many snapshots of the heap are under way, and a bit for each occasion that has had its one.
    pub snapshots: AtomicU32,
    pub snapshot_occasions: AtomicU32,
    pub(super) costs: Costs,
    /// Empty until the thread is launched.
    pub(super) inbox: OnceCell<Sender<Message>>,
    pub(super) ledger: SharedLedger,
    pub(super) flush_for_oom: Flush,
    pub(super) flush_for_exec: Flush,
    /// Those of our threads. It is held for as long as they are paused.
    pub(super) credentials: Mutex<Credentials>,
    pub(super) has_files: AtomicBool,
    pub(super) is_recording: AtomicBool,
    pub(super) toggles: AtomicU32,
    /// The [`Demand`] that a new VM starts with.
    pub(super) first_demand: AtomicU64,
    /// Null, or a box. No lock guards it, since a forked child must be able to read it.
    unattended: AtomicPtr<Options>,
}

impl Pipeline {
    pub fn is_running(&self) -> bool {
        self.inbox.get().is_some()
    }

    pub fn first_demand(&self) -> Demand {
        Demand::unpack(self.first_demand.load(SeqCst))
    }

    /// Whether a new source may be announced. Each sends few messages, so this bounds the inbox.
    pub fn has_room(&self) -> bool {
        self.inbox.get().is_some_and(|inbox| inbox.len() < LONGEST_INBOX)
    }

    /// Allocates.
    pub fn tell(&self, news: News) {
        self.send(Message::News(news));
    }

    pub(super) fn send(&self, message: Message) {
        if self.inbox.get().is_some_and(|inbox| inbox.send(message).is_ok()) {
            self.waker.wake();
        }
    }

    /// As `tell`, for news that can wait until the thread next wakes, or be lost if that is behind.
    pub fn post(&self, news: News) {
        let message = Message::News(news);
        if !self.has_room() {
            return;
        }
        if self.inbox.get().is_some_and(|inbox| inbox.send(message).is_ok() && inbox.len() >= 64) {
            self.waker.wake();
        }
    }

    /// Sends a request, and waits so long for its answer.
    pub(super) fn ask<T>(
        &self,
        patience: Duration,
        request: impl FnOnce(Reply<T>) -> Message,
    ) -> Option<T> {
        let (reply, answer) = bounded(1);
        self.send(request(reply));
        answer.recv_timeout(patience).ok()
    }

    /// Starts or stops the process's own recording. Signal-safe.
    pub fn toggle(&self) {
        self.toggles.fetch_add(1, SeqCst);
        self.waker.wake();
    }

    /// Returns when the memory events so far are in their files. Neither allocates nor locks.
    pub fn flush_before_abort(&self) {
        self.flush_for_oom.wait(&self.waker, OOM_GAP_NANOS);
    }

    /// Returns when each file is whole as far as it goes. Signal-safe.
    pub fn flush_before_exec(&self) {
        if self.has_files.load(SeqCst) && !guard::has_failed() {
            self.flush_for_exec.wait(&self.waker, 0);
        }
    }

    /// For a VM that is about to close, and to take the stacks of what waits with it.
    pub fn report_open_waits(&self) {
        if self.timing.has_waits.load(SeqCst) {
            self.ask(CLOSE_PATIENCE, Message::OpenWaits);
        }
    }

    /// Those of the densest recording of memory, if there is one.
    pub fn origins(&self) -> Option<Origins> {
        self.is_recording.load(SeqCst).then(|| self.ask(CLOSE_PATIENCE, Message::Origins))?
    }

    pub fn close_vm(&self, vm: VmId, last_look: Option<GcState>) {
        let patience = if self.is_recording.load(SeqCst) { CLOSE_PATIENCE } else { Duration::ZERO };
        self.ask(patience, |reply| Message::VmClosing { vm, last_look, reply });
    }

    /// Completes every file, as the process exits. Any number of threads can wait for that.
    pub fn finish(&self) {
        if self.is_running()
            && self.ask(EXIT_PATIENCE, Message::Exit).is_none()
            && !guard::has_failed()
        {
            log::warn!("the disk is too slow to wait for, so the capture ends early");
        }
    }

    pub(super) fn set_unattended(&self, options: Option<&Options>) {
        let new = options.map_or(null_mut(), |options| Box::into_raw(Box::new(options.clone())));
        let old = self.unattended.swap(new, SeqCst);
        if !old.is_null() {
            // SAFETY: it was boxed here, and the swap has made it ours alone.
            drop(unsafe { Box::from_raw(old) });
        }
    }

    /// The options of the unattended recording, if one runs.
    ///
    /// # Safety
    /// This must be a parent's pipeline, as a forked child sees it.
    pub unsafe fn unattended_options(&self) -> Option<Options> {
        // SAFETY: it is null or a live box, which no other thread is left to free.
        unsafe { self.unattended.load(SeqCst).as_ref() }.cloned()
    }
}

//! Lets a VM that has run out of memory wait for the file to say so, since its host may now abort.
//!
//! `wait` runs in the allocator hook, where even `malloc` may fail. The rest is the collector's.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError, bounded};

use super::{DOORBELL, Reply};
use crate::sys::clock;

const PATIENCE_NANOS: u64 = clock::SECOND / 2;
/// A host that lives at its limit is not held up at each refusal.
const GAP_NANOS: u64 = 10 * clock::SECOND;

/// It stays set for as long as a disk hangs, so that disk is waited for only once.
static IS_WANTED: AtomicBool = AtomicBool::new(false);
static NOT_BEFORE: AtomicU64 = AtomicU64::new(0);

/// Returns when the events so far are in their files. Neither allocates nor locks.
pub fn wait() {
    let began = clock::now();
    if began < NOT_BEFORE.load(SeqCst) || IS_WANTED.swap(true, SeqCst) {
        return DOORBELL.ring();
    }
    NOT_BEFORE.store(began + GAP_NANOS, SeqCst);
    DOORBELL.ring();
    while IS_WANTED.load(SeqCst) && clock::now() - began < PATIENCE_NANOS {
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub fn after_fork() {
    IS_WANTED.store(false, SeqCst);
}

#[derive(Default)]
pub struct LastWords {
    writers: Option<Receiver<()>>,
}

impl LastWords {
    /// If a VM has begun to wait, it does so until every copy of what this gives is dropped.
    pub fn poll(&mut self) -> Option<Reply<()>> {
        match self.writers.as_ref().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Disconnected)) => {
                self.writers = None;
                IS_WANTED.store(false, SeqCst);
                None
            }
            None if IS_WANTED.load(SeqCst) => {
                let (hold, writers) = bounded(0);
                self.writers = Some(writers);
                Some(hold)
            }
            _ => None,
        }
    }
}

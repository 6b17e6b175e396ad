//! Lets a VM that has run out of memory wait for the file to say so, since its host may now abort.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};

use crate::sys::clock;
use crate::sys::waker::Waker;

const PATIENCE_NANOS: u64 = clock::SECOND / 2;
/// A host that lives at its limit is not held up at each refusal.
const GAP_NANOS: u64 = 10 * clock::SECOND;

#[derive(Default)]
pub struct OomFlush {
    /// It stays set for as long as a disk hangs, so that disk is waited for only once.
    is_wanted: AtomicBool,
    not_before: AtomicU64,
}

impl OomFlush {
    /// For the allocator hook, where even `malloc` may fail. Neither allocates nor locks.
    pub fn wait(&self, pipeline: &Waker) {
        let began = clock::now();
        if began < self.not_before.load(SeqCst) || self.is_wanted.swap(true, SeqCst) {
            return pipeline.wake();
        }
        self.not_before.store(began + GAP_NANOS, SeqCst);
        pipeline.wake();
        while self.is_wanted.load(SeqCst) && clock::now() - began < PATIENCE_NANOS {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// For the pipeline's thread, which keeps `holds` from call to call. If a VM has begun to
    /// wait, it does so until every copy of what this gives is dropped.
    pub fn poll(&self, holds: &mut Option<Receiver<()>>) -> Option<Sender<()>> {
        match holds.as_ref().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Disconnected)) => {
                *holds = None;
                self.is_wanted.store(false, SeqCst);
                None
            }
            None if self.is_wanted.load(SeqCst) => {
                let (hold, receiver) = bounded(0);
                *holds = Some(receiver);
                Some(hold)
            }
            _ => None,
        }
    }
}

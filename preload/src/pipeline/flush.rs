//! Lets a host that may be about to go wait for its events to reach their files.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};

use crate::sys::clock;
use crate::sys::waker::Waker;

const PATIENCE_NANOS: u64 = clock::SECOND / 2;

#[derive(Default)]
pub struct Flush {
    /// It stays set for as long as a disk hangs, so that disk is waited for only once.
    is_wanted: AtomicBool,
    not_before: AtomicU64,
}

impl Flush {
    /// Neither allocates nor locks. For `gap_nanos` afterwards, it returns at once.
    pub fn wait(&self, pipeline: &Waker, gap_nanos: u64) {
        let began = clock::now();
        if began < self.not_before.load(SeqCst) || self.is_wanted.swap(true, SeqCst) {
            return pipeline.wake();
        }
        self.not_before.store(began + gap_nanos, SeqCst);
        pipeline.wake();
        while self.is_wanted.load(SeqCst) && clock::now() - began < PATIENCE_NANOS {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// For the pipeline's thread, which keeps `holds` from call to call. If a host has begun to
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

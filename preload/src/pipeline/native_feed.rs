//! What the source of native allocations shares with the pipeline.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::records::RecordReader;
use crate::sys::clock;

pub struct NativeFeed {
    /// The mean bytes between samples: 0 for none, and 1 for every allocation.
    pub interval: AtomicU64,
    pub dropped: AtomicU64,
    /// Blocks and frees take their ids from one count, which orders them across threads.
    last_id: AtomicU64,
    /// Unlike a ring it drops nothing, and each free in it is of a block that a ring had room for.
    frees: (Sender<NativeFree>, Receiver<NativeFree>),
    /// Through the inbox, a ring could come after the frees of its blocks.
    rings: (Sender<RecordReader>, Receiver<RecordReader>),
}

#[derive(Clone, Copy)]
pub struct NativeFree {
    pub id: u64,
    pub block: u64,
    pub time: u64,
}

impl Default for NativeFeed {
    fn default() -> Self {
        Self {
            interval: 0.into(),
            dropped: 0.into(),
            last_id: 0.into(),
            frees: unbounded(),
            rings: unbounded(),
        }
    }
}

impl NativeFeed {
    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, SeqCst) + 1
    }

    pub fn last_id(&self) -> u64 {
        self.last_id.load(SeqCst)
    }

    /// Allocates.
    pub fn note_free(&self, block: u64) {
        let _ = self.frees.0.send(NativeFree { id: self.next_id(), block, time: clock::now() });
    }

    /// Allocates.
    pub fn add_ring(&self, reader: RecordReader) {
        let _ = self.rings.0.send(reader);
    }

    pub fn new_rings(&self) -> impl Iterator<Item = RecordReader> {
        self.rings.1.try_iter()
    }

    /// Those so far.
    pub fn frees(&self) -> impl Iterator<Item = NativeFree> {
        self.frees.1.try_iter().take(self.frees.1.len())
    }
}

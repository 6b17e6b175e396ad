//! The process's account of its captures, which all of its recordings share.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

#[derive(Clone, Default)]
pub struct SharedLedger(Arc<Mutex<Ledger>>);

impl SharedLedger {
    pub(super) fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What this process has written.
#[derive(Default)]
pub(super) struct Ledger {
    pub last_number: u32,
    /// The closed files that were there when we last looked, and their sizes.
    pub files: Vec<(PathBuf, u64)>,
    /// Those that a rotating recording has closed, oldest first. While it runs, they make room for
    /// any recording: it would otherwise leave none.
    expendable: VecDeque<(Weak<()>, PathBuf)>,
    pub closed_bytes: u64,
    pub open_bytes: u64,
    /// The names that a user spelled out, and that we have used.
    pub spelled: Vec<PathBuf>,
}

impl Ledger {
    pub fn used(&self) -> u64 {
        self.closed_bytes + self.open_bytes
    }

    pub fn expendable(&mut self) -> &mut VecDeque<(Weak<()>, PathBuf)> {
        self.expendable.retain(|(running, _)| running.strong_count() > 0);
        &mut self.expendable
    }

    /// A file that someone has moved away no longer counts.
    pub fn recount(&mut self) {
        self.files.retain(|(path, _)| path.exists());
        self.closed_bytes = self.files.iter().map(|(_, bytes)| bytes).sum();
    }
}

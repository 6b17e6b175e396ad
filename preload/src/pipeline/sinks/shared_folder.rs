//! Keeps the captures that many processes write into one folder within an age and a size.
//! Runs on a writer's thread.
//!
//! A writer locks its file, and the kernel lets go however the process ends. So a capture that is
//! not locked is finished, in whichever container it was written.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use ljprof_core::format::CaptureReader;
use ljprof_core::settings::Options;
use ljprof_core::source::Source;
use nix::fcntl::{Flock, FlockArg};

use crate::sys::descriptors;

/// An eighth of the size is left for what the writers add between two looks at the folder.
const SPARE_PARTS: u64 = 8;
/// Each takes its part of half of that, as if they were at least so many.
const FEWEST_WRITERS: u64 = 8;
/// Only a file that has changed this lately can have a writer who competes for the room.
const RECENT: Duration = Duration::from_secs(5);
/// The age is checked so often within its own length.
const LOOKS_PER_AGE: u32 = 100;
/// A process that is stopped in its turn must not hold up the rest.
const TURN_PATIENCE: Duration = Duration::from_millis(100);

pub struct SharedFolder {
    keep: Option<Duration>,
    limit: u64,
    /// What it may write before it looks again.
    credit: u64,
    looked: Option<Instant>,
    writers: u64,
    /// What the last look could not delete.
    left: u64,
}

/// While it lasts, no other process counts the folder's files.
pub struct Turn {
    _lock: Option<Flock<File>>,
}

struct Entry {
    path: PathBuf,
    inode: u64,
    bytes: u64,
    age: Duration,
}

impl SharedFolder {
    pub fn new(&Options { keep, max_folder: limit, .. }: &Options) -> Self {
        Self { keep, limit, credit: 0, looked: None, writers: 1, left: 0 }
    }

    /// Deletes what has to go before `bytes` are added to `own`. `None` if they do not fit.
    pub fn make_room(&mut self, own: &Path, bytes: u64) -> Option<Turn> {
        let is_due = |keep| self.looked.is_none_or(|then| then.elapsed() > keep / LOOKS_PER_AGE);
        if !self.keep.is_some_and(is_due) && (self.limit == u64::MAX || bytes < self.credit) {
            self.credit = self.credit.saturating_sub(bytes);
            return Some(Turn { _lock: None });
        }
        let folder = own.parent()?;
        let turn = Turn { _lock: wait_for_turn(folder) };
        self.tidy(folder, own, bytes);
        let room = self.limit.checked_sub(self.left.saturating_add(bytes))?;
        self.credit = room.min(self.limit / SPARE_PARTS) / 2 / self.writers.max(FEWEST_WRITERS);
        Some(turn)
    }

    /// Whether a rotating file of this size had better end, so that it can be deleted in time.
    pub fn wants_rotation(&self, written: u64) -> bool {
        written > self.limit / (2 * self.writers + 1) / if self.is_crowded() { 2 } else { 1 }
    }

    /// Whether a file of this size that does not rotate has to end.
    pub fn is_full(&self, written: u64) -> bool {
        written > self.goal() || self.is_crowded()
    }

    /// Whether the files that cannot be deleted leave little room.
    fn is_crowded(&self) -> bool {
        self.left > self.goal()
    }

    fn goal(&self) -> u64 {
        self.limit - self.limit / SPARE_PARTS
    }

    fn tidy(&mut self, folder: &Path, own: &Path, bytes: u64) {
        let mut entries = self.list(folder, own);
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.age));
        self.looked = Some(Instant::now());
        self.left = entries.iter().map(|entry| entry.bytes).sum();
        self.writers = 1;
        for entry in entries.iter().filter(|entry| entry.path != own) {
            let is_over = self.left.saturating_add(bytes) > self.goal();
            if (is_over || self.keep.is_some_and(|keep| entry.age > keep)) && entry.clear_away() {
                self.left -= entry.bytes;
            } else {
                self.writers += u64::from(entry.age < RECENT && entry.is_being_written());
            }
        }
    }

    /// There can be many thousands, so a small file that is named as a capture is not opened.
    fn list(&self, folder: &Path, own: &Path) -> Vec<Entry> {
        let is_named = |path: &Path| path.extension() == Some(OsStr::new("ljprof"));
        let now = SystemTime::now();
        let entry = |listed: fs::DirEntry| {
            let path = Some(listed.path()).filter(|path| is_named(path) || !is_named(own))?;
            // This follows no link.
            let facts = listed.metadata().ok().filter(fs::Metadata::is_file)?;
            let age = now.duration_since(facts.modified().ok()?).unwrap_or_default();
            let entry = Entry { path, inode: facts.ino(), bytes: facts.len(), age };
            let is_likely = is_named(&entry.path) && entry.bytes < self.limit / 64;
            // One that we may not read is another user's.
            let is_ours =
                || entry.open().map_or(is_named(&entry.path), |it| writer_of(&it).is_some());
            (is_likely || is_ours()).then_some(entry)
        };
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(entry).collect()
    }
}

impl Entry {
    fn open(&self) -> Option<File> {
        let file = open(&self.path, libc::O_NOFOLLOW | libc::O_NONBLOCK)?;
        file.metadata().is_ok_and(|it| it.is_file() && it.ino() == self.inode).then_some(file)
    }

    /// An empty one is about to be locked, which our own lock would prevent.
    fn is_being_written(&self) -> bool {
        self.bytes == 0
            || self
                .open()
                .is_none_or(|file| Flock::lock(file, FlockArg::LockSharedNonblock).is_err())
    }

    /// Deletes a finished capture. Gives whether it counts no more, as a foreign file does not.
    fn clear_away(&self) -> bool {
        let Some(file) = self.open() else { return !self.path.exists() };
        match writer_of(&file) {
            None => true,
            Some(Writer::Unlocking(pid)) if Path::new(&format!("/proc/{pid}")).exists() => false,
            Some(_) => Flock::lock(file, FlockArg::LockSharedNonblock)
                .is_ok_and(|_finished| fs::remove_file(&self.path).is_ok()),
        }
    }
}

enum Writer {
    Locking,
    /// The release that wrote format version 1 took no lock. This is its process.
    Unlocking(u32),
}

/// `None` for what is no recording of ours.
fn writer_of(file: &File) -> Option<Writer> {
    let reader = CaptureReader::new(file).ok().filter(|it| it.meta().snapshot.is_none())?;
    Some(if reader.version() == 1 { Writer::Unlocking(reader.meta().pid) } else { Writer::Locking })
}

fn open(path: &Path, flags: i32) -> Option<File> {
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
    Some(descriptors::out_of_the_way(file.into()).into())
}

fn wait_for_turn(folder: &Path) -> Option<Flock<File>> {
    let (mut file, deadline) = (open(folder, libc::O_DIRECTORY)?, Instant::now() + TURN_PATIENCE);
    loop {
        match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Ok(lock) => return Some(lock),
            Err((same, nix::Error::EWOULDBLOCK)) if Instant::now() < deadline => file = same,
            Err(_) => return None,
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

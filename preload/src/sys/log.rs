//! One-line messages. On a thread that runs Lua they neither allocate nor lock, so any context may
//! send one.

use std::fmt::{self, Write};
use std::fs::{File, OpenOptions};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrayvec::ArrayString;
use ljprof_core::settings::{LogLevel, Settings};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use once_cell::sync::OnceCell;

use super::errno::Errno;
use super::{background, cancellation, descriptors, process};

macro_rules! warning {
    ($($text:tt)*) => {
        $crate::sys::log::write(ljprof_core::settings::LogLevel::Warn, format_args!($($text)*))
    };
}

macro_rules! info {
    ($($text:tt)*) => {
        $crate::sys::log::write(ljprof_core::settings::LogLevel::Info, format_args!($($text)*))
    };
}

macro_rules! debug {
    ($($text:tt)*) => {
        $crate::sys::log::write(ljprof_core::settings::LogLevel::Debug, format_args!($($text)*))
    };
}

pub(crate) use {debug, info, warning as warn};

/// How long a full pipe may hold a message up.
const PATIENCE_MS: u8 = 50;
const LINE_BYTES: usize = 1024;

/// Which file the host means to be its stderr. One that merely lands on descriptor 2, after the
/// host has closed that, is the host's own business.
static STDERR: AtomicU64 = AtomicU64::new(0);
static FIRST_STDERR: OnceCell<PathBuf> = OnceCell::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

// SAFETY: descriptor 2 is only asked about and written to, which fails cleanly if it is closed.
const DESCRIPTOR_2: BorrowedFd = unsafe { BorrowedFd::borrow_raw(2) };

fn key(file: libc::stat) -> u64 {
    file.st_dev.rotate_left(40) ^ file.st_ino
}

fn identity() -> Option<u64> {
    nix::sys::stat::fstat(DESCRIPTOR_2).ok().map(key)
}

pub fn adopt_stderr() {
    let _errno = Errno::keep();
    STDERR.store(identity().unwrap_or(0), Relaxed);
}

/// Keeps a message to one line, and cuts one that is too long.
struct Line(ArrayString<LINE_BYTES>);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.0.remaining_capacity() > 4 {
                self.0.push(if character.is_control() { '?' } else { character });
            }
        }
        Ok(())
    }
}

pub fn write(level: LogLevel, message: fmt::Arguments) {
    let Some(settings) = process::settings().filter(|settings| level <= settings.log) else {
        return;
    };
    let mut line = Line(ArrayString::new());
    let _ = write!(line, "ljprof: {message}");
    line.0.push('\n');
    cancellation::disabled(|| put_out(settings, &line));
}

fn put_out(settings: &'static Settings, line: &Line) {
    if settings.log_file.as_ref().is_some_and(|path| append(path, line.0)) {
        return;
    }
    if background::is_ours() && descriptors::has_own_table() {
        let relay = process::PROCESS.get().and_then(|process| process.own_threads.relay.get());
        relay.inspect(|relay| relay(&line.0));
    } else {
        to_stderr(&line.0);
    }
}

/// For a whole line, from a thread that has the host's descriptors.
pub fn to_stderr(line: &str) {
    if identity() == Some(STDERR.load(Relaxed)) {
        send(DESCRIPTOR_2, line);
    } else if let Some(file) = reopened_stderr() {
        send(file.as_fd(), line);
    }
}

/// False if the file cannot be opened.
fn append(path: &'static Path, line: ArrayString<LINE_BYTES>) -> bool {
    let append = move || {
        let mut options = OpenOptions::new();
        options.append(true).create(true).mode(0o600);
        let file = options.custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK).open(path);
        file.map(|file| send(file.as_fd(), &line)).is_ok()
    };
    // Our threads run beside the host, which could close the descriptor and reuse its number.
    let is_beside_host = background::is_ours() && !descriptors::has_own_table();
    is_beside_host.then(|| background::isolated(append)).flatten().unwrap_or_else(append)
}

/// Some hosts, Tarantool among them, close their stderr on the way out, before our last message.
pub fn outlive_stderr() {
    IS_EXITING.store(true, Relaxed);
}

/// Holding a copy instead would keep a pipe open that the host means to close.
fn reopened_stderr() -> Option<File> {
    let is_stderr = |path: &&Path| {
        nix::sys::stat::stat(*path).is_ok_and(|file| key(file) == STDERR.load(Relaxed))
    };
    let first = FIRST_STDERR.get().filter(|_| IS_EXITING.load(Relaxed))?;
    // A pipe has no name, but is often the host's stdout too.
    let path = [first, Path::new("/proc/self/fd/1")].into_iter().find(is_stderr)?;
    OpenOptions::new().append(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK).open(path).ok()
}

pub fn remember_stderr() {
    FIRST_STDERR.get_or_init(|| std::fs::read_link("/proc/self/fd/2").unwrap_or_default());
}

/// A closed pipe or a limit on file sizes raises a signal, which must not reach the host.
fn send(file: BorrowedFd, line: &str) {
    let mut ready = [PollFd::new(file, PollFlags::POLLOUT)];
    if poll(&mut ready, PATIENCE_MS) == Ok(0) {
        return;
    }
    let fatal = Signal::SIGPIPE | Signal::SIGXFSZ;
    let Ok(mask) = fatal.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return };
    let raised = match nix::unistd::write(file, line.as_bytes()) {
        Err(nix::Error::EPIPE) => Some(Signal::SIGPIPE),
        Err(nix::Error::EFBIG) => Some(Signal::SIGXFSZ),
        _ => None,
    };
    if let Some(signal) = raised {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the timeout outlive the call.
        unsafe {
            libc::sigtimedwait(SigSet::from(signal).as_ref(), std::ptr::null_mut(), &at_once)
        };
    }
    let _ = mask.thread_set_mask();
}

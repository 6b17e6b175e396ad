//! This process: who it is, and how it was started. Signal-safe, but for `Startup::read`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use ljprof_core::settings::{ANCESTOR_VARIABLE, Settings};
use once_cell::sync::OnceCell;

use super::current::Current;

pub static PROCESS: Current<Process> = Current::none();

/// What was read as the library was loaded. It never changes, and forked children share it.
pub struct Startup {
    pub settings: Settings,
    /// Held back until a LuaJIT is found: other programs get no message.
    pub warnings: Vec<String>,
    /// Whether a profiled process started this one, by way of `exec`.
    pub is_descendant: bool,
    /// Whether `LJPROF_START` is set.
    pub names_start: bool,
    directory: PathBuf,
}

pub struct Process {
    pub startup: &'static Startup,
    /// Forked from a process that had made a VM.
    pub is_forked: bool,
    pub own_threads: OwnThreads,
    pid: AtomicU32,
}

pub type Relay = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub struct OwnThreads {
    /// How many of our threads have been asked for, have begun their work, and have ended it.
    pub spawned: AtomicU64,
    pub begun: AtomicU64,
    pub ended: AtomicU64,
    /// The ids of the last to end, which the kernel may still be taking apart.
    pub ending: [AtomicU32; 32],
    /// Speaks for those that have left the host's descriptors, and its stderr with them.
    pub relay: OnceCell<Relay>,
    /// The CPU time that they have reported.
    pub cpu_nanos: AtomicU64,
}

impl Startup {
    pub fn read(variables: Vec<(OsString, OsString)>) -> Self {
        let directory = std::env::current_dir().unwrap_or_else(|_| "/".into());

        let is_descendant = variables.iter().any(|(name, _)| name == ANCESTOR_VARIABLE);
        let names_start =
            variables.iter().any(|(name, value)| name == "LJPROF_START" && !value.is_empty());
        let (settings, warnings) = Settings::from_variables(variables, &directory);
        Self { settings, warnings, is_descendant, names_start, directory }
    }
}

impl Process {
    pub fn new(startup: &'static Startup, is_forked: bool) -> Self {
        Self {
            startup,
            is_forked,
            own_threads: OwnThreads::default(),
            pid: std::process::id().into(),
        }
    }

    /// Until it finds a LuaJIT, a session has no threads and does not follow forks.
    pub fn catch_up_with_forks(&self) {
        self.pid.store(std::process::id(), Relaxed);
    }
}

pub fn settings() -> Option<&'static Settings> {
    PROCESS.get().map(|process| &process.startup.settings)
}

/// Whether a profiled process started this one, and has first claim to a file's name.
pub fn is_descendant() -> bool {
    PROCESS.get().is_some_and(|process| process.is_forked || process.startup.is_descendant)
}

pub fn first_directory() -> &'static Path {
    PROCESS.get().map_or(Path::new("/"), |process| &process.startup.directory)
}

/// False in a child that no fork handler ran in, which has none of our threads.
pub fn is_current() -> bool {
    PROCESS.get().is_some_and(|process| process.pid.load(Relaxed) == std::process::id())
}

/// Allocates, and takes a descriptor.
pub fn resident_bytes() -> Option<u64> {
    // `/proc/self` shows no memory once the main thread has ended.
    let pages = std::fs::read_to_string("/proc/thread-self/statm").ok()?;
    Some(pages.split(' ').nth(1)?.parse::<u64>().ok()? * super::arch::page_size() as u64)
}

/// The executable's path, and the arguments that it was started with. The first call allocates.
pub fn command_line() -> &'static (OsString, Vec<OsString>) {
    // Servers write their status over their arguments, so the first look is the one to keep.
    static FIRST: OnceCell<(OsString, Vec<OsString>)> = OnceCell::new();
    FIRST.get_or_init(|| {
        // If that has happened before we came, the pointers to them lead into the middle of it.
        let title = super::patch::is_deferring()
            .then(|| std::fs::read("/proc/self/cmdline").ok())
            .flatten();
        let arguments: Vec<_> = match title {
            Some(title) => {
                let words = |gap| {
                    title.split(move |&byte| byte == 0 || byte == gap).filter(|it| !it.is_empty())
                };
                words(if words(0).count() == 1 { b' ' } else { 0 })
                    .map(|it| OsString::from_vec(it.into()))
                    .collect()
            }
            None => std::env::args_os().collect(),
        };
        let executable = std::env::current_exe().map(Into::into).ok();
        (executable.or_else(|| arguments.first().cloned()).unwrap_or_default(), arguments)
    })
}

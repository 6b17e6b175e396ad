//! The life of the process: load, the first VM, fork and exit. Runs on the host's threads.

use std::ffi::{CString, OsString};
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use ljprof_core::notes::Fact;
use ljprof_core::settings::{ANCESTOR_VARIABLE, Children, Settings, Start};
use once_cell::sync::OnceCell;

use crate::collector::{self, Origin};
use crate::sys::background;
use crate::{exec, guard, last_thread, log, objects, signals, threads, vms};

struct Loaded {
    settings: Settings,
    /// Held back until a LuaJIT is found: other programs get no message.
    warnings: Vec<String>,
    /// Whether a profiled process started this one, by way of `exec`.
    is_descendant: bool,
    directory: PathBuf,
}

static LOADED: OnceCell<Loaded> = OnceCell::new();
/// Forked from a process that had made a VM.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static PID: AtomicU32 = AtomicU32::new(0);

pub fn settings() -> Option<&'static Settings> {
    LOADED.get().map(|loaded| &loaded.settings)
}

/// Whether a profiled process started this one, and has first claim to a file's name.
pub fn is_descendant() -> bool {
    IS_FORKED.load(Relaxed) || LOADED.get().is_some_and(|loaded| loaded.is_descendant)
}

pub fn first_directory() -> &'static Path {
    LOADED.get().map_or(Path::new("/"), |loaded| &loaded.directory)
}

/// False in a child that no fork handler ran in, which has none of our threads.
pub fn is_current() -> bool {
    PID.load(Relaxed) == std::process::id()
}

pub fn on_load() {
    // These can be called from signal handlers, where it is too late to look them up.
    signals::resolve_originals();
    exec::resolve_originals();
    log::DUP2.get();

    let directory = std::env::current_dir().unwrap_or_else(|_| "/".into());
    let (settings, warnings) = Settings::from_variables(std::env::vars_os(), &directory);
    let is_descendant = std::env::var_os(ANCESTOR_VARIABLE).is_some();
    // SAFETY: it only reads the process's auxiliary vector.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if !settings.enabled || is_setuid || (is_descendant && settings.children != Children::All) {
        return;
    }
    PID.store(std::process::id(), Relaxed);
    log::adopt_stderr();
    guard::install();
    last_thread::watch_main();
    LOADED.get_or_init(|| Loaded { settings, warnings, is_descendant, directory });
    objects::refresh();
}

/// Tells `ljprof run` or `ljprof doctor`, if one of them is listening.
pub fn note<'a>(facts: impl IntoIterator<Item = (&'a Path, Fact)>) {
    let Some(manifest) = settings().and_then(|settings| settings.manifest.as_ref()) else { return };
    let entries: Vec<u8> = facts.into_iter().flat_map(|(file, fact)| fact.entry(file)).collect();
    let mut options = OpenOptions::new();
    options.append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let Ok(mut file) = options.open(manifest) else { return };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Passing the limit would kill the host, and other processes append too.
    let room = entries.len() as u64 + (64 << 10);
    if file.metadata().is_ok_and(|it| it.is_file() && it.len() + room < limit.rlim_cur) {
        let _ = file.write_all(&entries);
    }
}

pub fn on_luajit_found() {
    static ONCE: OnceCell<()> = OnceCell::new();
    let Some(Loaded { settings, warnings, .. }) = LOADED.get() else { return };
    ONCE.get_or_init(|| {
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        command_line();
        log::remember_stderr();
        signals::claim(settings.signal);
        // The default settings need no mark, and leave the environment as it is.
        if settings.children != Children::All || !settings.recording.out.has_pid() {
            mark_descendants();
        }
        PID.store(std::process::id(), Relaxed);
        // SAFETY: the handler is sound at any time, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
    });
}

fn mark_descendants() {
    let Ok(entry) = CString::new(format!("{ANCESTOR_VARIABLE}={}", std::process::id())) else {
        return;
    };
    // SAFETY: the string is leaked, as `putenv` requires.
    unsafe { libc::putenv(entry.into_raw()) };
}

/// Starts our threads, and the recording that the variables ask for.
pub fn on_first_vm() {
    static ONCE: OnceCell<()> = OnceCell::new();
    let Some(settings) = settings() else { return };
    ONCE.get_or_init(|| {
        let options = (settings.start == Start::Now).then(|| settings.recording.clone());
        collector::launch(Origin::FirstVm, options);
        // SAFETY: the handler is sound at any time, and this library is never unloaded.
        unsafe { libc::atexit(on_exit) };
        last_thread::wait_if_needed();
    });
}

extern "C" fn on_exit() {
    if is_current() {
        // A daemon has left its terminal for good.
        if !IS_FORKED.load(Relaxed) {
            log::outlive_stderr();
        }
        threads::run_ours(collector::finish);
    }
}

extern "C" fn on_fork_in_child() {
    guard::contain_always(|| {
        PID.store(std::process::id(), Relaxed);
        signals::after_fork();
        background::after_fork();
        last_thread::watch_main();
    });
    guard::contain(|| {
        objects::after_fork();
        crate::control::after_fork();
        let inherited = collector::after_fork();
        IS_FORKED.fetch_or(inherited.is_some(), Relaxed);
        threads::after_fork();
        vms::after_fork();
        crate::tarantool::after_fork();
        let follows = settings().is_some_and(|settings| settings.children != Children::None);
        if let Some(options) = inherited.filter(|_| follows) {
            threads::run_ours(|| {
                collector::launch(Origin::Fork, options);
                vms::announce_all();
            });
        }
    });
}

/// The executable's path, and the arguments that it was started with.
pub fn command_line() -> &'static (OsString, Vec<OsString>) {
    // Servers write their status over their arguments, so the first look is the one to keep.
    static FIRST: OnceCell<(OsString, Vec<OsString>)> = OnceCell::new();
    FIRST.get_or_init(|| {
        let arguments: Vec<_> = std::env::args_os().collect();
        let executable = std::env::current_exe().map(Into::into).ok();
        (executable.or_else(|| arguments.first().cloned()).unwrap_or_default(), arguments)
    })
}

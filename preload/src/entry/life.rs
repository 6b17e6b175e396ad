//! The life of the process: load, the first VM, fork and exit. Runs on the host's threads.

use std::sync::atomic::Ordering::SeqCst;

use ljprof_core::settings::{ANCESTOR_VARIABLE, Children, Start};
use once_cell::sync::OnceCell;

use super::session::{SESSION, Session};
use crate::api::{lua, tarantool};
use crate::hooks::libc::{loader, signals};
use crate::hooks::state::{Hooks, Listener, Origin};
use crate::registry::lua_api::State;
use crate::registry::runtimes;
use crate::registry::vms::Vm;
use crate::sources::{lifecycle, snapshots, threads};
use crate::sys::process::{self, Startup};
use crate::sys::{environment, failure, guard, log, next, patch};

/// Each thread that calls `exit` takes the next handler, and the first to find none ends the
/// process. So each of ours leaves another, and the spares cover the moment before it has.
const EXIT_HANDLERS: usize = 4;

/// Starts the session, or says why there is to be none.
pub fn start(origin: Origin, is_injected: bool) -> Result<(), &'static str> {
    let mut startup = Startup::read(environment::starting_with("LJPROF"));
    if is_injected {
        startup.settings.start = Start::Manual;
    }
    // SAFETY: it only reads the process's auxiliary vector.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let is_left_out = startup.is_descendant && startup.settings.children != Children::All;
    if !startup.settings.enabled || is_left_out {
        return Err("LJPROF or LJPROF_CHILDREN has turned ljprof off in it");
    }
    if is_setuid || loader::in_first_copy(c"__gmon_start__").is_some() {
        return Err("it is setuid, or has another copy of the library");
    }
    log::adopt_stderr();
    failure::report_panics();
    Session::start(Box::leak(Box::new(startup)), Hooks::new(&Wiring, origin));
    Ok(())
}

/// Once the patches that were deferred have been made. It waits for no lock.
pub fn share_signals() {
    if runtimes::all().next().is_some() && !next::are_we_in_front() {
        process::settings().inspect(|settings| signals::claim(settings.signal));
    }
}

struct Wiring;

impl Listener for Wiring {
    fn luajit_found(&self) {
        static ONCE: OnceCell<()> = OnceCell::new();
        SESSION.get().inspect(|session| _ = ONCE.get_or_init(|| settle_in(session)));
    }

    fn vm_found(&self, is_late: bool) {
        // A forked child has been launched at the fork, or is not to be.
        let Some(session) = SESSION.get().filter(|session| !session.process.is_forked) else {
            return;
        };
        let Startup { settings, names_start, .. } = session.process.startup;
        // Whoever brings us to a VM that is running will say what to record.
        let is_due = settings.start == Start::Now && (*names_start || !is_late);
        let options = || is_due.then(|| settings.recording.clone());
        session.launch(options, || (0..EXIT_HANDLERS).for_each(|_| hold_exit()));
    }

    fn libraries_opened(&self, vm: &Vm, state: State, is_late: bool) {
        lua::install(vm, state, is_late);
    }

    fn vm_closing(&self, vm: &Vm) {
        tarantool::on_close(vm);
    }
}

/// What a program with no LuaJIT is spared.
fn settle_in(session: &Session) {
    let Startup { settings, warnings, .. } = session.process.startup;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    process::command_line();
    log::remember_stderr();
    if !patch::is_deferring() {
        signals::claim(settings.signal);
    }
    // The default settings need no mark, and leave the environment as it is.
    if settings.children != Children::All || !settings.recording.out.has_pid() {
        environment::set(ANCESTOR_VARIABLE, &std::process::id().to_string());
    }
    session.process.catch_up_with_forks();
    // SAFETY: the handler is sound at any time, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
}

fn hold_exit() {
    // SAFETY: the handler is sound at any time, and this library is never unloaded.
    unsafe { libc::atexit(on_exit) };
}

extern "C" fn on_exit() {
    let session = SESSION.get().filter(|session| !session.has_finished.load(SeqCst));
    if let Some(session) = session.filter(|_| process::is_current()) {
        guard::contain(hold_exit);
        // A daemon has left its terminal for good.
        if !session.process.is_forked {
            log::outlive_stderr();
        }
        threads::run_ours(snapshots::wait_for_all);
        if threads::run_ours(|| session.pipeline.finish()).is_none() && failure::is_out_of_memory()
        {
            // The files are being completed.
            guard::contain_always(|| session.pipeline.wait_after_failure());
        }
        session.has_finished.store(true, SeqCst);
    }
}

extern "C" fn on_fork_in_child() {
    let Some(parent) = SESSION.get() else { return };
    // SAFETY: only the thread that has forked lives on.
    let Some(child) = guard::contain_always(|| unsafe { parent.succeed() }) else { return };
    if parent.pipeline.is_running() && parent.process.startup.settings.children != Children::None {
        // SAFETY: the same, but for the threads that this starts.
        threads::run_ours(|| unsafe {
            child.launch(|| parent.pipeline.unattended_options(), || lifecycle::adopt_inherited());
        });
    }
}

//! Stands in for the C library's own profiler, which sets SIGPROF's action behind our back: it
//! saves the kernel's when it starts, and puts that back when it stops.

#![expect(clippy::unused_unit, reason = "the table needs a result for each function")]

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use libc::{SIG_BLOCK, SIG_SETMASK, SIGPROF};

use super::actions;
use super::table::{self, Kept, exchange_real};
use crate::hooks::libc::stand_in::stand_ins;
use crate::sys::process;
use crate::sys::signal_mask::{self, PROFILING, bits, set_of};

type Opaque = *mut c_void;

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// The host's action when the profiler started.
static DISPLACED: Kept = Kept::new();

fn following<T>(call: impl FnOnce() -> T) -> T {
    let is_followed = table::is_shared(SIGPROF) && process::is_current();
    let Some(kept) = table::kept(SIGPROF).filter(|_| is_followed) else { return call() };
    let mask = signal_mask::change_real(SIG_BLOCK, PROFILING);
    let was_running = IS_RUNNING.load(SeqCst);
    if was_running {
        // A signal is blocked in its own handler anyway, so this only tells our action from the saved one.
        let marked = libc::sigaction {
            sa_mask: set_of(!PROFILING),
            ..actions::ours(libc::SIGPROF, &kept.get())
        };
        exchange_real(SIGPROF, Some(&marked));
    }
    let result = call();
    match exchange_real(SIGPROF, None) {
        Some(real) if !actions::is_ours(&real) => {
            if !IS_RUNNING.swap(true, SeqCst) {
                DISPLACED.set(&kept.get());
            }
            kept.set(&real);
        }
        Some(real) if was_running && bits(&real.sa_mask) & PROFILING != 0 => {
            IS_RUNNING.store(false, SeqCst);
            kept.set(&DISPLACED.get());
        }
        _ => {}
    }
    actions::install(SIGPROF, kept);
    signal_mask::change_real(SIG_SETMASK, mask);
    result
}

stand_ins! {
    following: profil(counts: Opaque, size: usize, offset: usize, scale: c_uint) -> c_int, or -1;
    following: sprofil(regions: Opaque, count: c_int, period: Opaque, flags: c_uint)
        -> c_int, or -1;
    following: monstartup(low: usize, high: usize) -> (), or ();
    following: __monstartup(low: usize, high: usize) -> (), or ();
    following: moncontrol(mode: c_int) -> (), or ();
    following: _mcleanup() -> (), or ();
}

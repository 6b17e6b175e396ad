//! Ends the process once the host's last thread has ended, as the C library would without our
//! threads. Runs on the host's threads, and on one of ours that waits for them.
//!
//! Nothing is spent on it unless the main thread leaves with `pthread_exit`.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::SigSet;
use once_cell::sync::OnceCell;

use crate::sys::background;
use crate::{collector, guard, log};

const LOOK_EVERY: Duration = Duration::from_millis(50);

static MAIN_HAS_ENDED: AtomicBool = AtomicBool::new(false);
static IS_WAITING: AtomicBool = AtomicBool::new(false);

/// To be called on the main thread: at load, and in a forked child.
pub fn watch_main() {
    static KEY: OnceCell<Option<libc::pthread_key_t>> = OnceCell::new();
    MAIN_HAS_ENDED.store(false, SeqCst);
    IS_WAITING.store(false, SeqCst);
    if let Some(key) = *KEY.get_or_init(|| crate::threads::new_key(on_main_exit)) {
        // SAFETY: the key is live, and its destructor ignores the value, which must not be null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}

unsafe extern "C" fn on_main_exit(_: *mut c_void) {
    MAIN_HAS_ENDED.store(true, SeqCst);
    // Even after a failure of ours, which some of our threads outlive.
    guard::contain_always(wait_if_needed);
}

/// The main thread can end before or after our threads start, so both events call this.
pub fn wait_if_needed() {
    if !MAIN_HAS_ENDED.load(SeqCst) || !collector::is_running() || IS_WAITING.swap(true, SeqCst) {
        return;
    }
    let hosts_mask = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
    let started = background::spawn_lasting("ljprof-exit", move || {
        while !is_host_gone() {
            std::thread::sleep(LOOK_EVERY);
        }
        // The host's exit handlers run here, with its descriptors and its signals.
        let _ = hosts_mask.thread_set_mask();
        // SAFETY: no thread of the host's is left to be exiting too.
        unsafe { libc::exit(0) }
    });
    if started.is_err() || threads_in_process().is_none() {
        log::warn!("the main thread has ended, and the process may outlast the host's other ones");
    }
}

fn is_host_gone() -> bool {
    let before = background::census();
    let all = threads_in_process();
    // The kernel counts the main thread until the process ends.
    background::census() == before && all == Some(before.alive + 1)
}

/// The folder has a link for each thread, and asking takes none of the host's descriptors.
fn threads_in_process() -> Option<u64> {
    nix::sys::stat::stat("/proc/self/task").ok()?.st_nlink.checked_sub(2)
}

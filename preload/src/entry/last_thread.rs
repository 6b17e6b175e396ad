//! Ends the process once the host's last thread has ended, as the C library would without our
//! threads. Runs on the host's threads, and on one of ours that waits for them.
//!
//! Nothing is spent on it unless the main thread leaves with `pthread_exit`.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::SigSet;
use once_cell::sync::OnceCell;

use crate::pipeline::PIPELINE;
use crate::sys::{background, guard, local, log};

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct LastThread {
    main_has_ended: AtomicBool,
    is_waiting: AtomicBool,
}

impl LastThread {
    /// Only the main thread's end is waited for, so on any other this does nothing.
    pub fn watch_main(&'static self) {
        static KEY: OnceCell<Option<libc::pthread_key_t>> = OnceCell::new();
        if local::thread_id() == std::process::id()
            && let Some(key) = *KEY.get_or_init(|| local::new_key(on_main_exit))
        {
            // SAFETY: the key is live, and its destructor expects this pointer.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(self).cast()) };
        }
    }

    /// The main thread can end before or after our threads start, so both events call this.
    pub fn wait_if_needed(&self) {
        let has_threads = PIPELINE.get().is_some_and(|pipeline| pipeline.is_running());
        if self.main_has_ended.load(SeqCst) && has_threads && !self.is_waiting.swap(true, SeqCst) {
            start_waiting();
        }
    }
}

unsafe extern "C" fn on_main_exit(last_thread: *mut c_void) {
    // SAFETY: `watch_main` has set the key to a static reference.
    let last_thread = unsafe { &*last_thread.cast::<LastThread>() };
    last_thread.main_has_ended.store(true, SeqCst);
    // Even after a failure of ours, which some of our threads outlive.
    guard::contain_always(|| last_thread.wait_if_needed());
}

fn start_waiting() {
    let hosts_mask = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
    let started = background::spawn_lasting("ljprof-exit", move || {
        while background::host_threads() != Some(1) {
            std::thread::sleep(LOOK_EVERY);
        }
        // The host's exit handlers run here, with its descriptors and its signals.
        let _ = hosts_mask.thread_set_mask();
        // SAFETY: no thread of the host's is left to be exiting too.
        unsafe { libc::exit(0) }
    });
    if started.is_err() || !background::can_count_threads() {
        log::warn!("the main thread has ended, and the process may outlast the host's other ones");
    }
}

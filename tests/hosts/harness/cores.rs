//! Keeps other tests off the cores while some need them to themselves.

use std::cell::Cell;
use std::sync::{Condvar, Mutex};

struct Running {
    ordinary: usize,
    /// These can run beside each other, since each keeps one core busy.
    quiet: usize,
}

static RUNNING: Mutex<Running> = Mutex::new(Running { ordinary: 0, quiet: 0 });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
}

/// Held by a test for as long as it runs.
pub struct Turn(());

impl Turn {
    pub fn take() -> Self {
        CHANGED.wait_while(RUNNING.lock().unwrap(), |it| it.quiet > 0).unwrap().ordinary += 1;
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let running = &mut *RUNNING.lock().unwrap();
        *(if IS_QUIET.take() { &mut running.quiet } else { &mut running.ordinary }) -= 1;
        CHANGED.notify_all();
    }
}

/// Waits for the ordinary tests to end. No more begin until the calling test has ended.
pub fn wait_for_quiet() {
    let mut running = RUNNING.lock().unwrap();
    if !IS_QUIET.replace(true) {
        (running.ordinary, running.quiet) = (running.ordinary - 1, running.quiet + 1);
        CHANGED.notify_all();
    }
    drop(CHANGED.wait_while(running, |it| it.ordinary > 0));
}

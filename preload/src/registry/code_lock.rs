//! Keeps a walk from our notes on a VM's code while another thread changes them.
//!
//! A host that locks around Lua can let one thread load code while another waits in a C function,
//! with the same VM's frames on its stack.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sys::process;

const CHANGING: u32 = 1 << 31;

/// How many walks are reading, and whether a change is under way. A reader never waits.
#[derive(Default)]
pub struct CodeLock(AtomicU32);

pub struct Reading<'a>(&'a AtomicU32);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

impl CodeLock {
    /// Signal-safe.
    pub fn try_read(&self) -> Option<Reading<'_>> {
        let before = self.0.fetch_add(1, Acquire);
        Some(Reading(&self.0)).filter(|_| before & CHANGING == 0)
    }

    /// A change that never ends, in a panic or a `fork`, keeps everyone out for good.
    pub fn change<T>(&self, change: impl FnOnce() -> T) -> Option<T> {
        let mut state = self.0.fetch_or(CHANGING, Acquire);
        if state & CHANGING != 0 {
            return None;
        }
        while state & !CHANGING != 0 {
            // In a child that no fork handler ran in, the reader is gone.
            process::is_current().then(|| std::thread::sleep(Duration::from_micros(10)))?;
            state = self.0.load(Acquire);
        }
        let result = change();
        self.0.fetch_and(!CHANGING, Release);
        Some(result)
    }

    /// As `change`, but it does nothing while anyone reads, and so makes no system call.
    #[inline(always)]
    pub fn try_change<T>(&self, change: impl FnOnce() -> T) -> Option<T> {
        self.0.compare_exchange(0, CHANGING, Acquire, Relaxed).ok()?;
        let result = change();
        self.0.fetch_and(!CHANGING, Release);
        Some(result)
    }

    /// For a forked child, in which the threads that were reading are gone.
    pub fn forget_readers(&self) {
        self.0.fetch_and(CHANGING, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_walk_and_a_change_keep_each_other_out() {
        let lock = CodeLock::default();
        assert_eq!(lock.change(|| lock.try_read().is_some()), Some(false));
        let reading = lock.try_read();
        assert!(reading.is_some() && lock.try_read().is_some());
        assert_eq!(lock.try_change(|| ()), None);
        let is_read = AtomicBool::new(true);
        std::thread::scope(|scope| {
            scope.spawn(|| lock.change(|| assert!(!is_read.load(Acquire))));
            while lock.try_read().is_some() {}
            std::thread::sleep(Duration::from_millis(5));
            is_read.store(false, Release);
            drop(reading);
        });
    }
}

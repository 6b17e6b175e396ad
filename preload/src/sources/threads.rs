//! Brings a host's thread into our code, and has it sampled from then on.

use super::cpu;
use crate::registry::context::Exclusive;
use crate::registry::threads::{self, Thread};

#[inline(always)]
pub fn current_or_new() -> Option<&'static Thread> {
    threads::current().or_else(|| threads::register(cpu::watch, cpu::unwatch))
}

/// See [`Thread::run`].
pub fn run_ours<T>(work: impl FnOnce() -> T) -> Option<T> {
    current_or_new()?.run(work)
}

/// See [`Thread::run_exclusive`].
pub fn run_exclusive<T>(work: impl FnOnce(&Exclusive) -> T) -> Option<T> {
    current_or_new()?.run_exclusive(work)
}

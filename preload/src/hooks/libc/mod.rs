//! Our exports that stand in front of the C library's. Every program under the preload calls them.

mod exec;
mod fork;
mod in_handler;
pub mod loader;
#[cfg(target_env = "gnu")]
mod lookups;
#[cfg(target_env = "musl")]
mod opening;
mod privileges;
pub mod rebinding;
pub mod signals;
mod stand_in;
mod stderr;

/// Some are called from signal handlers, where it is too late to look them up.
pub fn resolve_originals() {
    signals::resolve_originals();
    exec::resolve_originals();
    fork::resolve_originals();
    privileges::resolve_originals();
    stderr::resolve_originals();
}

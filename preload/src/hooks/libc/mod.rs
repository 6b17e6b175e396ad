//! Our exports that stand in front of the C library's. Every program under the preload calls them.

mod exec;
pub mod loader;
pub mod signals;
mod stderr;

/// Some are called from signal handlers, where it is too late to look them up.
pub fn resolve_originals() {
    signals::resolve_originals();
    exec::resolve_originals();
    stderr::resolve_originals();
}

//! Patches the allocators outside Lua, for as long as a recording wants them.
//!
//! The functions themselves are patched, and not their callers' imports. A pointer to `free` that
//! the FFI or a library has kept would go round an import, and its blocks would pass for leaks.

mod control;
mod functions;
mod patches;
mod replacements;

pub use self::control::{Allocators, note_objects};

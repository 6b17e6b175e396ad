//! Finds, patches and probes each LuaJIT.

mod arch;
mod compiler;
mod discovery;
mod entries;
mod hook;
mod probe;
mod verdict;

pub use self::discovery::inspect;

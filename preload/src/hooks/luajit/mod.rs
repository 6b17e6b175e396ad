//! Finds, patches and probes each LuaJIT.

pub mod adoption;
mod arch;
mod collector;
mod compiler;
mod coroutines;
mod discovery;
mod entries;
mod hook;
mod probe;
mod probe_script;
mod verdict;

pub use self::discovery::inspect;
pub use self::verdict::decline_other_namespace;

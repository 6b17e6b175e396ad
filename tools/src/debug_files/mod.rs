//! What this machine's binaries and debug files add to a capture's native frames: the names that
//! the host could not find, and source lines. Only files of the recorded build are used.

pub mod dwarf;
mod elf;
mod folding;
mod names;
mod search;
mod symbols;

pub use folding::is_lua_api;
pub use names::{Named, Names, Numbering};
pub use search::{DebugFolders, Found, Search};

//! Which frames a view shows, and how it names them.

use ljprof_core::event::{Function, Role};

#[derive(Clone, Copy)]
pub struct ViewOptions {
    pub by: By,
    pub frames: Frames,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// The line that defines the function
    Function,
    /// The line that was running; in native code too, if it has DWARF
    Line,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Frames {
    /// Only the C functions that Lua calls
    Lua,
    /// All but the machinery of LuaJIT and ljprof
    Mixed,
    /// Every one
    All,
}

impl Frames {
    pub fn shows(self, function: &Function, role: Role) -> bool {
        match self {
            // They are kept for the outputs that have a place for them, which a stack is not.
            _ if matches!(function, Function::Labels(_)) => false,
            Self::All => true,
            _ if role == Role::Plumbing => false,
            Self::Mixed => true,
            Self::Lua => role == Role::CFunction || !matches!(function, Function::Native { .. }),
        }
    }
}

/// What becomes of a `[trace 12]` frame whose time is known to be that of the frame before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traces {
    Shown,
    /// Other tools would give it the self time that belongs to the function.
    Hidden,
}

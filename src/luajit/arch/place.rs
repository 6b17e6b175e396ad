//! What the interpreter's registers may say of the innermost Lua frame.

/// A guess, which the walk from it proves or refutes.
#[derive(Clone, Copy)]
pub enum Place {
    /// The frame at `base` runs the bytecode before `pc`.
    Running { base: u64, pc: u64 },
    /// Likewise, but `pc` may be left over from another function.
    InFrame { base: u64, pc: u64 },
    /// The frame at `base` is half made or half gone, and only its link can be trusted.
    BetweenFrames { base: u64, link: u64 },
}

impl Place {
    /// Whether the bytecode's address proves the frame.
    pub fn is_provable(&self) -> bool {
        match self {
            Self::Running { .. } => true,
            Self::InFrame { .. } => false,
            Self::BetweenFrames { link, .. } => link.is_multiple_of(4),
        }
    }
}

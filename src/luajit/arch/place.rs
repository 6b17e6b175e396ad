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

//! What an emulator tells of each instruction.

/// What an instruction has done, or leaves to be decided.
pub enum Flow {
    Next,
    /// `pc` is past the branch. Whether it is to be taken may be unknown.
    Branch {
        target: u64,
        is_taken: Option<bool>,
    },
    /// `pc` is past the call, which has not been made.
    Call {
        target: Option<u64>,
    },
    /// `pc` is where it has led, from a register or from memory. That is 0 if it is unknown.
    ComputedJump,
    Return,
}

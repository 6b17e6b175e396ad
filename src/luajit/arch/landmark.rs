//! The operations that can be told both in a trace's IR and in its machine code.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Call,
    Exit(u16),
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatOther,
    Convert,
    Add,
    Multiply,
    And,
    Or,
    Xor,
    Shift,
}

/// One in the machine code, with the offset at which its instruction ends.
pub type Found = (Mark, u32);

//! One instruction: its fields, and where it can lead.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction(pub u32);

/// Each distance is in bytes, from the instruction itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    Jump(i64),
    Call(i64),
    /// By the flags, by a register's being zero, or by one of its bits.
    Conditional(i64),
    JumpTo(u16),
    CallTo(u16),
    Return(u16),
}

impl Instruction {
    pub const SIZE: u64 = 4;

    /// Those of some code, each with its address.
    pub fn each(code: &[u8], start: u64) -> impl Iterator<Item = (u64, Self)> {
        (start..).step_by(4).zip(code.as_chunks().0.iter().map(|&it| Self(u32::from_le_bytes(it))))
    }

    pub fn is(self, mask: u32, bits: u32) -> bool {
        self.0 & mask == bits
    }

    pub fn bit(self, place: u32) -> bool {
        self.0 >> place & 1 != 0
    }

    pub fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    pub fn signed(self, lowest: u32, width: u32) -> i64 {
        i64::from((self.0 << (32 - lowest - width)) as i32 >> (32 - width))
    }

    pub fn register(self, lowest: u32) -> u16 {
        self.field(lowest, 5) as u16
    }

    /// The width of a conditional branch's distance, which begins at bit 5.
    pub fn distance_bits(self) -> u32 {
        if self.is(0x7e00_0000, 0x3600_0000) { 14 } else { 19 }
    }

    pub fn branch(self) -> Option<Branch> {
        Some(match self.0 >> 24 {
            0x14..=0x17 => Branch::Jump(4 * self.signed(0, 26)),
            0x94..=0x97 => Branch::Call(4 * self.signed(0, 26)),
            0x54 | 0x34..=0x37 | 0xb4..=0xb7 => {
                Branch::Conditional(4 * self.signed(5, self.distance_bits()))
            }
            // With or without a signature to check.
            0xd6 | 0xd7 => match self.field(21, 3) {
                0 => Branch::JumpTo(self.register(5)),
                1 => Branch::CallTo(self.register(5)),
                2 => Branch::Return(if self.bit(11) { 30 } else { self.register(5) }),
                _ => return None,
            },
            _ => return None,
        })
    }

    /// What `adr` or `adrp` gives, at the address `pc`.
    pub fn relative_address(self, pc: u64) -> Option<u64> {
        let distance = self.signed(5, 19) << 2 | i64::from(self.field(29, 2));
        self.is(0x1f00_0000, 0x1000_0000).then(|| match self.bit(31) {
            true => (pc & !0xfff).wrapping_add_signed(distance << 12),
            false => pc.wrapping_add_signed(distance),
        })
    }

    pub fn is_literal_load(self) -> bool {
        self.is(0x3b00_0000, 0x1800_0000)
    }

    /// `bti`, which marks where an indirect branch may land.
    pub fn is_landing(self) -> bool {
        self.is(0xffff_ff3f, 0xd503_241f)
    }

    /// For `paciasp` and `pacibsp`, which are landings too, the instruction that undoes them.
    pub fn unsigning(self) -> Option<Self> {
        self.is(0xffff_ffbf, 0xd503_233f).then_some(Self(self.0 | 0x80))
    }

    /// Whether it raises a signal, as a breakpoint does.
    pub fn traps(self) -> bool {
        self.0 >> 16 == 0 || self.0 >> 24 == 0xd4 && !self.is_system_call()
    }

    pub fn is_system_call(self) -> bool {
        self.0 == 0xd400_0001
    }
}

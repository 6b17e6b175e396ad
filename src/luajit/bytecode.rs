//! The few instructions that we must understand. Their numbers hold in every LuaJIT 2.1.

pub const MOV: u8 = 18;
pub const KNIL: u8 = 44;
pub const UGET: u8 = 45;
pub const USETV: u8 = 46;
pub const FNEW: u8 = 51;
pub const GGET: u8 = 54;
pub const GSET: u8 = 55;
pub const TGETS: u8 = 57;
pub const TSETS: u8 = 61;
pub const CALLM: u8 = 65;
pub const CALL: u8 = 66;
pub const CALLMT: u8 = 67;
pub const CALLT: u8 = 68;
pub const ITERC: u8 = 69;
pub const ITERN: u8 = 70;
/// From FORI to JLOOP.
pub const LOOPS: std::ops::RangeInclusive<u8> = 77..=87;

#[derive(Clone, Copy, Debug)]
pub struct Instruction(pub u32);

impl Instruction {
    #[inline]
    pub fn op(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub fn a(self) -> u32 {
        (self.0 >> 8) & 0xff
    }

    pub fn b(self) -> u32 {
        self.0 >> 24
    }

    pub fn c(self) -> u32 {
        (self.0 >> 16) & 0xff
    }

    pub fn d(self) -> u32 {
        self.0 >> 16
    }

    /// Whether a frame can return to the instruction after this one.
    #[inline]
    pub fn is_call(self) -> bool {
        matches!(self.op(), CALLM | CALL | ITERC | ITERN)
    }

    pub fn writes(self, slot: u32) -> bool {
        match self.op() {
            KNIL => (self.a()..=self.d()).contains(&slot),
            // Tests that copy, operators, constants, constructors and loads.
            12 | 13 | MOV..=43 | UGET | FNEW..=GGET | 56..=59 => self.a() == slot,
            // Calls, varargs and loops write from their base up.
            CALLM..=72 | 77..=84 => self.a() <= slot,
            _ => false,
        }
    }
}

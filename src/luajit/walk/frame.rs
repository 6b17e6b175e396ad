//! What a walk gives: frames that have no names yet.

use arrayvec::ArrayVec;

use crate::event::Marker;

/// A deeper stack keeps its leaf end, under `[truncated]`.
pub const MAX_DEPTH: usize = 4096;

/// Leaf first. The spare room is for markers.
pub type Frames = ArrayVec<RawFrame, { MAX_DEPTH + 2 }>;

/// A VM, as the [`Machine`](super::Machine) numbers it.
pub type VmSlot = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawFrame {
    Lua(LuaFrame),
    Builtin {
        vm: VmSlot,
        number: u8,
    },
    /// A `lua_CFunction`, by its entry point.
    C {
        vm: VmSlot,
        address: u64,
        base: u64,
    },
    /// An address within the running or calling instruction.
    Native {
        address: u64,
    },
    Trace {
        vm: VmSlot,
        number: u32,
        has_lines: bool,
        proto: u64,
        start: u64,
    },
    Marker(Marker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LuaFrame {
    pub vm: VmSlot,
    pub compiled: bool,
    pub called_by_c: bool,
    pub proto: u64,
    /// Just past the running instruction; 0 when that is not known.
    pub pc: u64,
    /// An odd number, for a frame that a trace inlines.
    pub base: u64,
}

impl RawFrame {
    #[inline]
    pub fn vm(&self) -> Option<VmSlot> {
        match *self {
            Self::Lua(LuaFrame { vm, .. })
            | Self::Builtin { vm, .. }
            | Self::C { vm, .. }
            | Self::Trace { vm, .. } => Some(vm),
            Self::Native { .. } | Self::Marker(_) => None,
        }
    }

    /// Whether the two would be shown alike. A frame's base only helps to find its name.
    #[inline]
    pub fn looks_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Lua(one), Self::Lua(other)) => *one == LuaFrame { base: one.base, ..*other },
            (Self::C { address: one, .. }, Self::C { address: other, .. }) => one == other,
            _ => self == other,
        }
    }
}

impl LuaFrame {
    pub fn is_inlined(&self) -> bool {
        self.base & 1 != 0
    }
}

//! LuaJIT on arm64, which always has GC64.

mod arithmetic;
pub mod cframe;
pub mod emulator;

pub mod interpreter;
pub mod machine_code;
pub mod native_frame;
pub mod returns;

/// User space. Masking keeps a wild value from overflowing the sums made from it.
pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Each trace has exit stubs of its own.
pub const SHARED_EXITS: Option<u16> = None;

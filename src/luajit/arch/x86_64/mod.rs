//! LuaJIT on x86-64, with the System V calling convention.

pub mod cframe;
pub mod emulator;
pub mod interpreter;
pub mod machine_code;
pub mod native_frame;
pub mod returns;

/// User space. Masking keeps a wild value from overflowing the sums made from it.
pub const ADDRESS_MASK: u64 = (1 << 47) - 1;

/// The exits that one trace can have, whatever `maxsnap` is, if all traces share their stubs.
pub const SHARED_EXITS: Option<u16> = Some(511);

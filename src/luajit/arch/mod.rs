//! What LuaJIT does differently on each processor.
//!
//! The names below are all that the rest may know. A processor that is neither gets those of
//! x86-64, since the command reads captures on any machine.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod flow;
mod following;
mod landmark;
mod place;
mod registers;
#[cfg(not(target_arch = "aarch64"))]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(super) use self::aarch64::{ADDRESS_MASK, SHARED_EXITS, cframe, interpreter, machine_code};
#[cfg(target_arch = "aarch64")]
pub use self::aarch64::{
    emulator::Emulator,
    native_frame::NativeFrame,
    returns::{follows_call, frame_pointer_of, passes_result_on},
};
pub use self::flow::Flow;
pub use self::following::caller_by_code;
pub(super) use self::landmark::{Found, Mark};
pub(super) use self::place::Place;
pub use self::registers::Registers;
#[cfg(not(target_arch = "aarch64"))]
pub(super) use self::x86_64::{ADDRESS_MASK, SHARED_EXITS, cframe, interpreter, machine_code};
#[cfg(not(target_arch = "aarch64"))]
pub use self::x86_64::{
    emulator::Emulator,
    native_frame::NativeFrame,
    returns::{follows_call, frame_pointer_of, passes_result_on},
};

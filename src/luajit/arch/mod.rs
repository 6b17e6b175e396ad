//! What LuaJIT does differently on each processor.
//!
//! The names below are all that the rest may know. x86-64 is the only architecture so far, and is
//! built everywhere, since the command reads captures on any machine.

mod landmark;
mod place;
mod registers;
mod x86_64;

pub(super) use self::landmark::{Found, Mark};
pub(super) use self::place::Place;
pub use self::registers::Registers;
pub use self::x86_64::emulator::{Emulator, Flow};
pub use self::x86_64::native_frame::NativeFrame;
pub use self::x86_64::returns::{caller_by_code, follows_call, frame_pointer_of};
pub(super) use self::x86_64::{ADDRESS_MASK, cframe, interpreter, machine_code};

//! A stopped thread's registers, and the code that has it make a call.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(not(target_arch = "aarch64"))]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as processor;
pub use self::processor::{
    CALL_END, CALLER, MUSL_CALLS, OWN_CALLS, Registers, SECCOMP_NAME, SIGNAL_RETURN, SYSTEM_CALL,
    UNWOUND, VENDOR, above_interpreter, unsigned, vectors,
};
#[cfg(not(target_arch = "aarch64"))]
use self::x86_64 as processor;

//! Knows LuaJIT's machine code by sight.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as processor;
pub use self::processor::find_protected_call;
#[cfg(target_arch = "x86_64")]
use self::x86_64 as processor;

//! Machine code, apart from any program. That of x86-64 has a library to decode it.

#[cfg(target_arch = "aarch64")]
pub mod aarch64;

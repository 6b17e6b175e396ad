//! All that the command knows of the processor. tools/build.rs includes this file too.

/// As people call it.
pub const NAME: &str = "x86-64";

/// `e_machine` of the programs that the library can be loaded into: `EM_X86_64`.
pub const ELF_MACHINE: u16 = 62;

/// The system's loader for such programs, with glibc.
pub const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// Where the .deb puts the library, from the command's folder.
pub const DEBIAN_LIBRARY: &str = "../lib/x86_64-linux-gnu/libljprof.so";

/// The Rust target for which the library builds.
#[allow(dead_code, reason = "only the build script asks")]
pub const TARGET: &str = "x86_64-unknown-linux-gnu";

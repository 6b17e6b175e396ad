//! libljprof.so: the part of ljprof that runs inside the profiled process.
//!
//! Each layer imports only those after it in this list, which `tests/imports` checks:
//! `entry`, `api`, `hooks`, `sources`, `registry`, `pipeline`, `sys`. docs/architecture.md says
//! what each is for.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
// A unit test exports nothing and is not a host, so most of the library is out of its reach.
#![cfg_attr(all(test, target_env = "gnu"), allow(dead_code))]
// musl has none of the calls that need much of the assembly.
#![cfg_attr(target_env = "musl", allow(dead_code, unused_imports, unused_macros))]

mod api;
mod entry;
mod hooks;
mod pipeline;
mod registry;
mod sources;
mod sys;

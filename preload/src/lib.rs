//! libljprof.so: the part of ljprof that runs inside the profiled process.
//!
//! Each module's first comment names the context that it runs in, and so what it may touch.
//! docs/architecture.md shows how they fit together.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
// A unit test exports nothing and is not a host, so most of the library is out of its reach.
#![cfg_attr(test, allow(dead_code))]

mod allocator;
mod attach;
mod collector;
mod control;
mod exec;
mod guard;
mod last_thread;
mod log;
mod lua;
mod objects;
mod output;
mod process;
mod sampler;
mod signals;
mod stream;
mod sys;
mod tarantool;
mod threads;
mod view;
mod vms;

// A unit test is not a host.
#[cfg(not(test))]
#[ctor::ctor(unsafe)]
fn on_load() {
    guard::contain(process::on_load);
}

//! The memory outside the Lua heap: `malloc`, Tarantool's tuples, and the resident size.

mod malloc;
mod patches;
mod tarantool;

use std::ffi::OsString;
use std::path::PathBuf;

use crate::harness::{Capture, Folded, Host, Launch, cc, product};

const ALLOCATORS: [&str; 3] = ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"];

fn script(host: &Host, name: &str) -> Launch {
    let launch = host.script(&format!("tests/hosts/lua/native/{name}.lua"));
    launch.file("instance.lua", include_str!("../lua/latency/instance.lua"))
}

fn allocating() -> PathBuf {
    cc::compile_with(
        "c++",
        "allocating",
        "allocating.so",
        &["-shared", "-fPIC", "-pthread", "-fno-reorder-blocks-and-partition"],
    )
}

/// For `LD_PRELOAD`.
fn with_library(allocator: &str) -> OsString {
    [product::library().as_os_str(), allocator.as_ref()].join(" ".as_ref())
}

fn live(capture: &Capture, heap: &str, flags: &[&str]) -> Folded {
    capture.folded_with(&[&["--heap", heap, "--metric", "live-bytes"], flags].concat())
}

/// Five standard errors of an estimate of so many bytes, in blocks of any size.
fn tolerance(bytes: f64, interval: f64) -> f64 {
    5.0 * (bytes * interval).sqrt()
}

//! Starts hosts, and reads what they leave.

mod capture;
pub mod cc;
pub mod cores;
pub mod dumps;
mod folded;
pub mod hosts;
mod launch;
mod luajit_source;
pub mod made_up;
pub mod nginx;
mod process;
pub mod product;
pub mod pyroscope;
mod remote;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use capture::Capture;
pub use folded::{Folded, Frame, Stack};
pub use hosts::Host;
pub use launch::Launch;
pub use process::{Outcome, Process};
pub use remote::serving;

/// Makes a test named `scenario::host` for each host, from a `fn scenario(host: &Host)`.
///
/// The hosts are a list of functions from [`hosts`], or one of these groups:
/// - `main`: Tarantool, Debian's two LuaJITs and the newest one;
/// - `with_jit`: those, and every other LuaJIT command that has a JIT compiler;
/// - `all`: those, and the one that has none.
///
/// Each group, and a list followed by `+ extra`, adds an ignored test for `LJTEST_EXTRA_HOSTS`.
macro_rules! test_on {
    (main $(+ $more:ident)*: $scenario:ident) => {
        test_on!([tarantool, luajit, luajit2, newest $(, $more)*] + extra: $scenario);
    };
    (with_jit $(+ $more:ident)*: $scenario:ident) => {
        test_on!(main + conda_luajit + no_gc64 + no_ffi + assertions $(+ $more)*: $scenario);
    };
    (all $(+ $more:ident)*: $scenario:ident) => {
        test_on!(with_jit + no_jit $(+ $more)*: $scenario);
    };
    ([$($host:ident),+] $(+ $extra:ident)?: $scenario:ident) => {
        mod $scenario {
            $(
                #[test]
                fn $host() {
                    let _turn = $crate::harness::cores::Turn::take();
                    let host = $crate::harness::hosts::$host();
                    if host.is_installed() {
                        super::$scenario(&host);
                    }
                }
            )+
            $(
                #[test]
                #[ignore = "needs LJTEST_EXTRA_HOSTS"]
                fn $extra() {
                    let _turn = $crate::harness::cores::Turn::take();
                    $crate::harness::hosts::$extra().iter().for_each(super::$scenario);
                }
            )?
        }
    };
}

/// Fails unless `actual` is within `tolerance` of `expected`.
#[track_caller]
pub fn assert_near(what: &str, actual: f64, expected: f64, tolerance: f64) {
    println!("{what}: {actual:.2}, expected {expected:.2} ± {tolerance:.2}");
    assert!((actual - expected).abs() <= tolerance, "{what} is {actual}, not {expected}");
}

/// Under `scripts/test-arm64`, a host takes most of a second to start, so a run has to be longer.
pub fn is_emulated() -> bool {
    std::env::var_os("LJTEST_EMULATED").is_some()
}

/// A high rate of samples. An emulator takes as long over one signal as that would leave between two.
pub fn high_rate(hz: &'static str) -> &'static str {
    if is_emulated() { "1000" } else { hz }
}

/// Another process writes it. A child that another test forks meanwhile would inherit our open
/// file, and the kernel runs no program that is open for writing.
pub fn copy_program(from: &Path, to: &Path) {
    build(Command::new("install").args([from, to]));
}

/// A file or folder of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path among the hosts that are not system packages.
pub fn unpacked(path: &str) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty());
    let cache = cache.map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
    cache.join("ljprof/hosts").join(path)
}

/// Runs a build tool, which must succeed, and returns its stdout.
fn build(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

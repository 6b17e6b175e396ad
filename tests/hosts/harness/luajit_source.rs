//! Builds the newest LuaJIT from the `luajit-src` crate, once for each variant.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::fs::{FlockOperation, flock};

use super::{build, is_emulated, repository, unpacked};

/// The crate's own builder takes no compiler flags, so only its source is used.
static CRATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let metadata = build(Command::new(env!("CARGO")).current_dir(repository("")).args([
        "metadata",
        "--format-version=1",
        &format!("--filter-platform={}-unknown-linux-gnu", std::env::consts::ARCH),
    ]));
    let metadata: serde_json::Value = serde_json::from_slice(&metadata).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "luajit-src").unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().into()
});

/// The folder that holds the variant's `luajit` and its `jit/*.lua`.
pub fn built(variant: &str, flags: &str) -> PathBuf {
    built_with(variant, flags, &[])
}

/// `settings` are for make.
pub fn built_with(variant: &str, flags: &str, settings: &[&str]) -> PathBuf {
    // `scripts/test-arm64` has made it.
    if is_emulated() {
        return unpacked(variant);
    }
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join(CRATE.file_name().unwrap());
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join(format!("{variant}.lock"))).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();

    let tree = cache.join(variant);
    let stamp = tree.join("built-with");
    if !fs::read_to_string(&stamp).is_ok_and(|built_with| built_with == flags) {
        if tree.exists() {
            fs::remove_dir_all(&tree).unwrap();
        }
        build(Command::new("cp").arg("-R").arg(CRATE.join("luajit2")).arg(&tree));
        fs::copy(CRATE.join("luajit_relver.txt"), tree.join(".relver")).unwrap();
        build(
            Command::new("make")
                .current_dir(tree.join("src"))
                .args(["-j2", "BUILDMODE=static", "TARGET_STRIP=true"])
                .args(settings)
                .arg(format!("XCFLAGS={flags}")),
        );
        fs::write(stamp, flags).unwrap();
    }
    tree.join("src")
}

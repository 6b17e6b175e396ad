//! The release builds under test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Launch, build, copy_program, repository};

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = std::env::var_os("LJTEST_PRODUCT_DIR") {
        return std::fs::canonicalize(folder).expect("LJTEST_PRODUCT_DIR");
    }
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository("")).args(["build", "--release", "--workspace", "--target-dir"]);
    // Cargo has set these for the tests, and a build script that sees them change builds anew.
    for (name, _) in std::env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
        if prefixes.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes())) {
            cargo.env_remove(name);
        }
    }
    build(cargo.arg(target));
    target.join("release")
});

pub fn library() -> PathBuf {
    FOLDER.join("libljprof.so")
}

/// `scripts/test` builds it.
pub fn musl_library() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
        .with_file_name(format!("{}-unknown-linux-musl/quick/libljprof.so", std::env::consts::ARCH))
}

/// A command that has the libraries for both glibc and musl beside it.
pub fn executable_for_both() -> PathBuf {
    static BOTH: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("both");
        std::fs::create_dir_all(&folder).unwrap();
        for (file, name) in [
            (executable(), "ljprof"),
            (library(), "libljprof.so"),
            (musl_library(), "libljprof-musl.so"),
        ] {
            copy_program(&file, &folder.join(name));
        }
        folder.join("ljprof")
    });
    BOTH.clone()
}

pub fn executable() -> PathBuf {
    FOLDER.join("ljprof")
}

/// The `ljprof` command, itself not preloaded.
pub fn ljprof(arguments: &[&str]) -> Launch {
    Launch::new(executable()).bare().args(arguments)
}

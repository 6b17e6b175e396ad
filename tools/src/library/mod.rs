//! Finds a `libljprof.so` that is fit for `LD_PRELOAD`, and puts it there.

mod cache;
mod fitness;
mod preload;

pub use preload::{Library, Preloading};

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use self::fitness::Reach;
use crate::arch;
use crate::text::plain_path;

/// Empty unless the command was built without the library beside it, as `cargo install` does.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libljprof.so"));

/// From the command's folder: where a build, the .deb and the tarball put the library.
const PLACES: [&str; 3] = ["libljprof.so", arch::PROCESSOR.debian_library, "../lib/libljprof.so"];

pub const IS_FOR_MUSL: bool = cfg!(target_env = "musl");
/// The C library that this build is not for, and what the library for that is called beside ours.
pub const OTHER_LIBC: &str = if IS_FOR_MUSL { "glibc" } else { "musl" };
const OTHER_LIBRARY: &str = if IS_FOR_MUSL { "libljprof-glibc.so" } else { "libljprof-musl.so" };

/// `ljprof lib-path`
pub fn print_path() -> Result<ExitCode> {
    let Library { path, caveat } = locate()?;
    if let Some(caveat) = caveat {
        let _ = writeln!(io::stderr(), "ljprof: {caveat}");
    }
    io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// The library that belongs with this executable, copied if it is not fit where it is.
pub fn locate() -> Result<Library> {
    if !EMBEDDED.is_empty() {
        return cache::store(EMBEDDED);
    }
    let executable = std::env::current_exe().context("cannot tell where ljprof is installed")?;
    let Some(path) = installed("libljprof.so") else {
        bail!(
            "libljprof.so is neither beside {} nor in ../lib; install ljprof again, or build both \
             with `cargo build --release --workspace`",
            plain_path(&executable)
        );
    };
    made_fit(path)
}

/// Whether the library for the other C library has been put beside this one's.
pub fn has_other() -> bool {
    installed(OTHER_LIBRARY).is_some()
}

pub fn how_to_get_other() -> String {
    format!(
        "use ljprof's tarball for {OTHER_LIBC}, or put its library beside this one as {OTHER_LIBRARY}"
    )
}

pub fn locate_other() -> Result<Option<Library>> {
    installed(OTHER_LIBRARY).map(made_fit).transpose()
}

fn made_fit(path: PathBuf) -> Result<Library> {
    let mut file = open_trusted(&path)?;
    if matches!(fitness::check(&path), Ok(Reach::Everyone)) {
        return Ok(Library { path, caveat: None });
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", plain_path(&path)))?;
    cache::store(&bytes)
}

fn installed(name: &str) -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    PLACES
        .iter()
        .find_map(|place| executable.with_file_name(place).with_file_name(name).canonicalize().ok())
}

fn open_trusted(path: &Path) -> Result<File> {
    let executable = std::env::current_exe()?;
    let file = File::open(path).with_context(|| format!("cannot read {}", plain_path(path)))?;
    // In a shared folder such as /tmp, anyone could have put it there.
    let (library, installer) = (file.metadata()?, fs::metadata(&executable)?.uid());
    ensure!(
        (library.uid() == installer || fitness::is_trusted(library.uid()))
            && library.mode() & libc::S_IWOTH == 0,
        "will not preload {}: another user owns it or can write to it; install ljprof again",
        plain_path(path)
    );
    Ok(file)
}

//! Finds a `libljprof.so` that is fit for `LD_PRELOAD`, and puts it there.

mod cache;
mod fitness;
mod preload;

pub use preload::{Library, Preloading};

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use self::fitness::Reach;
use crate::arch;
use crate::text::plain_path;

/// Empty unless the command was built without the library beside it, as `cargo install` does.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libljprof.so"));

/// From the command's folder: where a build, the .deb and the tarball put the library.
const PLACES: [&str; 3] = ["libljprof.so", arch::PROCESSOR.debian_library, "../lib/libljprof.so"];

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
    let (path, mut file) = installed()?;
    if matches!(fitness::check(&path), Ok(Reach::Everyone)) {
        return Ok(Library { path, caveat: None });
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", plain_path(&path)))?;
    cache::store(&bytes)
}

fn installed() -> Result<(PathBuf, File)> {
    let executable = std::env::current_exe().context("cannot tell where ljprof is installed")?;
    let mut places = PLACES.iter().map(|place| executable.with_file_name(place));
    let Some(path) = places.find_map(|path| path.canonicalize().ok()) else {
        bail!(
            "libljprof.so is neither beside {} nor in ../lib; install ljprof again, or build both \
             with `cargo build --release --workspace`",
            plain_path(&executable)
        );
    };
    let file = File::open(&path).with_context(|| format!("cannot read {}", plain_path(&path)))?;
    // In a shared folder such as /tmp, anyone could have put it there.
    let (library, installer) = (file.metadata()?, fs::metadata(&executable)?.uid());
    ensure!(
        (library.uid() == installer || fitness::is_trusted(library.uid()))
            && library.mode() & libc::S_IWOTH == 0,
        "will not preload {}: another user owns it or can write to it; install ljprof again",
        plain_path(&path)
    );
    Ok((path, file))
}

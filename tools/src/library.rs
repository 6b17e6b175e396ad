//! Finds `libljprof.so`, and puts it into `LD_PRELOAD`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const FILE_NAME: &str = "libljprof.so";

/// The loader splits `LD_PRELOAD` at these, and has no way to escape them.
const SEPARATORS: &[u8] = b": ";

/// The library that belongs with this executable.
pub fn locate() -> Result<PathBuf> {
    let executable = std::env::current_exe().context("cannot tell where ljprof is installed")?;
    let library = executable.with_file_name(FILE_NAME);
    ensure!(
        library.is_file(),
        "{} is missing; `cargo build --release --workspace` builds it beside ljprof",
        library.display()
    );
    Ok(library)
}

/// Adds `library` to an `LD_PRELOAD` list, in place of any other copy of itself. It goes last,
/// because sanitizers insist on being first.
pub fn add_to_preload(list: &OsStr, library: &Path) -> Result<OsString> {
    let ours = library.as_os_str().as_bytes();
    ensure!(
        !ours.iter().any(|byte| SEPARATORS.contains(byte)),
        "cannot preload {library:?}: the loader accepts no space or colon in a path; move it"
    );
    let mut entries: Vec<&[u8]> = list
        .as_bytes()
        .split(|byte| SEPARATORS.contains(byte))
        .filter(|entry| !entry.is_empty())
        .filter(|entry| !Path::new(OsStr::from_bytes(entry)).ends_with(FILE_NAME))
        .collect();
    entries.push(ours);
    Ok(OsString::from_vec(entries.join(&b':')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(list: &str, library: &str) -> Result<OsString> {
        add_to_preload(list.as_ref(), library.as_ref())
    }

    #[test]
    fn other_libraries_stay_and_other_copies_go() {
        assert_eq!(add("", "/a/libljprof.so").unwrap(), "/a/libljprof.so");
        assert_eq!(
            add("x.so libljprof.so::/b/libljprof.so:/y.so", "/a/libljprof.so").unwrap(),
            "x.so:/y.so:/a/libljprof.so"
        );
    }

    #[test]
    fn a_path_that_the_loader_would_split_is_refused() {
        let error = add("", "/my tools/libljprof.so").unwrap_err();
        assert!(error.to_string().contains("no space or colon"), "{error}");
    }
}

//! The file in which profiled processes name their captures.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{Builder, TempDir, TempPath};

/// A child may change its user, so anyone may append to the file. Its name is the secret: it is
/// random, and the folder cannot be listed.
pub struct Manifest {
    file: TempPath,
    _folder: TempDir,
}

impl Manifest {
    pub fn create() -> Result<Self> {
        let create = || -> io::Result<Self> {
            let folder = Builder::new().prefix("ljprof-run-").tempdir()?;
            fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
            let file = Builder::new().prefix("").rand_bytes(24).tempfile_in(&folder)?;
            fs::set_permissions(&file, Permissions::from_mode(0o622))?;
            Ok(Self { file: file.into_temp_path(), _folder: folder })
        };
        create().context("cannot create a temporary file; set TMPDIR to a writable folder")
    }

    pub fn path(&self) -> &Path {
        &self.file
    }

    /// The captures in order of creation, but for those that have since been deleted.
    pub fn into_paths(self) -> Result<Vec<PathBuf>> {
        let bytes = fs::read(&self.file).context("cannot read the list of captures")?;
        let mut seen = HashSet::new();
        Ok(bytes
            .split_inclusive(|&byte| byte == 0)
            .filter_map(|entry| entry.strip_suffix(&[0]))
            .map(|entry| Path::new(OsStr::from_bytes(entry)))
            .filter(|path| seen.insert(*path) && path.try_exists().unwrap_or(true))
            .map(Path::to_path_buf)
            .collect())
    }
}

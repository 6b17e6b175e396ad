//! The file in which profiled processes name their captures, and say what they have found.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ljprof_core::notes::Note;
use ljprof_core::settings::{ANCESTOR_VARIABLE, MANIFEST_VARIABLE};
use tempfile::{Builder, TempDir, TempPath};

use crate::library::{self, Library, Preloading};

/// A child may change its user, so anyone may append to the file. Its name is the secret: it is
/// random, and the folder cannot be listed.
pub struct Manifest {
    file: TempPath,
    folder: TempDir,
}

/// Each entry once, in order of first mention.
#[derive(Default)]
pub struct Entries {
    /// But for those that have since been deleted.
    pub captures: Vec<PathBuf>,
    pub notes: Vec<Note>,
}

impl Manifest {
    pub fn create() -> Result<Self> {
        let create = || -> io::Result<Self> {
            let folder = Builder::new().prefix("ljprof-run-").tempdir()?;
            fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
            let file = Builder::new().prefix("").rand_bytes(24).tempfile_in(&folder)?;
            fs::set_permissions(&file, Permissions::from_mode(0o622))?;
            Ok(Self { file: file.into_temp_path(), folder })
        };
        create().context("cannot create a temporary file; set TMPDIR to a writable folder")
    }

    /// A folder in which any child can make files. It is secret in the same way, and goes with us.
    pub fn shared_folder(&self) -> io::Result<PathBuf> {
        let folder = Builder::new().prefix("").rand_bytes(24).tempdir_in(&self.folder)?.keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o1733))?;
        Ok(folder)
    }

    /// A program and its arguments, under the preload and writing to this manifest.
    pub fn command(
        &self,
        words: &[OsString],
        library: &Library,
        preloading: Preloading,
    ) -> Result<Command> {
        let list = match preloading {
            Preloading::Usual => library.preload_list(),
            Preloading::ByLoader => {
                let other = library::locate_other()?;
                let (glibc, musl) = match &other {
                    Some(other) if library::IS_FOR_MUSL => (other, Some(library)),
                    other => (library, other.as_ref()),
                };
                Library::by_loader(glibc, musl, self.folder.path())
                    .context("cannot link to the library; set TMPDIR to another folder")?
                    .preload_list()
            }
            Preloading::Off => Library::preload_list_without(),
        };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(MANIFEST_VARIABLE, &self.file).env_remove(ANCESTOR_VARIABLE);
        if list.is_empty() {
            command.env_remove("LD_PRELOAD");
        } else {
            command.env("LD_PRELOAD", list);
        }
        Ok(command)
    }

    pub fn read(&self) -> Result<Entries> {
        let bytes = fs::read(&self.file).context("cannot read the list of captures")?;
        let (mut entries, mut seen) = (Entries::default(), HashSet::new());
        let whole = bytes.split_inclusive(|&byte| byte == 0).filter_map(|it| it.strip_suffix(&[0]));
        for entry in whole.filter(|entry| seen.insert(*entry)) {
            let path = Path::new(OsStr::from_bytes(entry));
            if path.is_relative() {
                entries.notes.extend(Note::parse(entry));
            } else if path.try_exists().unwrap_or(true) {
                entries.captures.push(path.into());
            }
        }
        Ok(entries)
    }
}

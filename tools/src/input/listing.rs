//! The regular files in a folder.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Listing {
    /// In order of path.
    pub files: Vec<(PathBuf, Metadata)>,
    /// The folders within that could not be listed.
    pub unreadable: Vec<(PathBuf, io::Error)>,
    pub has_folders: bool,
}

impl Listing {
    pub fn of(folder: &Path, is_recursive: bool) -> io::Result<Self> {
        let (mut listing, mut inner) = (Self::default(), Vec::new());
        // A link can lead back.
        let mut seen: FxHashSet<_> = [identity(&fs::metadata(folder)?)].into_iter().collect();
        listing.add(folder, &mut inner)?;
        listing.has_folders = !inner.is_empty();
        while is_recursive && let Some((folder, facts)) = inner.pop() {
            if seen.insert(identity(&facts))
                && let Err(error) = listing.add(&folder, &mut inner)
            {
                listing.unreadable.push((folder, error));
            }
        }
        listing.files.sort_unstable_by(|one, other| one.0.as_os_str().cmp(other.0.as_os_str()));
        Ok(listing)
    }

    fn add(&mut self, folder: &Path, inner: &mut Vec<(PathBuf, Metadata)>) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            match fs::metadata(&path) {
                Ok(facts) if facts.is_file() => self.files.push((path, facts)),
                Ok(facts) if facts.is_dir() => inner.push((path, facts)),
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

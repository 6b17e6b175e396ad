//! Judges a path for `LD_PRELOAD`: whoever can change what it leads to runs code in the host.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use libc::{S_IROTH, S_ISVTX, S_IWGRP, S_IWOTH, S_IXOTH};
use nix::sys::statvfs::{FsFlags, statvfs};

use super::preload::SEPARATORS;
use crate::text::plain_path;

/// Who can load a library from a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everyone,
    /// A host that has changed its user may not.
    OnlyUs,
}

pub fn is_trusted(user: u32) -> bool {
    user == 0 || user == nix::unistd::geteuid().as_raw()
}

/// Fails unless the loader accepts `path`, a file or a folder, and no other user can swap it.
pub fn check(path: &Path) -> Result<Reach> {
    // The loader also expands `$LIB` and the like.
    let is_special = |byte: &u8| SEPARATORS.contains(byte) || *byte == b'$';
    ensure!(
        !path.as_os_str().as_bytes().iter().any(is_special),
        "LD_PRELOAD cannot hold the space, colon or dollar sign in {}",
        plain_path(path)
    );
    let mut reach = Reach::Everyone;
    for step in path.ancestors() {
        let name = plain_path(step);
        let entry = fs::symlink_metadata(step).with_context(|| name.clone())?;
        ensure!(entry.is_dir() || entry.is_file(), "{name} is a link or a special file");
        ensure!(is_trusted(entry.uid()), "{name} belongs to user {}", entry.uid());
        // In a sticky folder, only an entry's owner can replace it. An access control list that
        // lets anyone write shows in the group's bit.
        let is_sticky = entry.is_dir() && entry.mode() & S_ISVTX != 0;
        ensure!(is_sticky || entry.mode() & (S_IWGRP | S_IWOTH) == 0, "others can write to {name}");
        let needed = if entry.is_dir() { S_IXOTH } else { S_IROTH };
        // The group's members get the group's bits alone.
        if entry.mode() & needed == 0 || entry.mode() >> 3 & needed == 0 {
            reach = Reach::OnlyUs;
        }
    }
    let is_noexec =
        statvfs(path).map_err(std::io::Error::from)?.flags().contains(FsFlags::ST_NOEXEC);
    ensure!(!is_noexec, "{} is on a file system that is mounted noexec", plain_path(path));
    Ok(reach)
}

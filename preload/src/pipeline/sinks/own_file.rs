//! A file that stays ours. Runs on a writer's thread.
//!
//! Where the kernel gives that thread no descriptor table of its own, the host can close our
//! descriptor and get its number for a file of its own, which we must neither write nor close.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::sys::descriptors;

pub struct OwnFile {
    file: Option<File>,
    pub path: PathBuf,
    pub is_regular: bool,
    identity: (u64, u64),
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn open_high(options: &OpenOptions, path: &Path) -> io::Result<File> {
    Ok(descriptors::out_of_the_way(options.open(path)?.into()).into())
}

/// Tells other processes that it is being written, until it is closed. `false` if one has done so.
pub fn lock(file: &File) -> bool {
    // SAFETY: the descriptor is open.
    let result = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    result == 0 || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
}

impl OwnFile {
    /// A new file is private, since chunk names can hold source text.
    pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let file = open_high(options.write(true).mode(0o600), path)?;
        let is_regular = file.metadata()?.is_file();
        Ok(Self { is_regular, identity: identity(&file)?, file: Some(file), path: path.into() })
    }

    fn take(&mut self) -> Option<File> {
        let file = self.file.take()?;
        if identity(&file).ok() == Some(self.identity) {
            return Some(file);
        }
        std::mem::forget(file);
        None
    }

    pub fn get(&mut self) -> io::Result<&File> {
        let reopen = |path| open_high(OpenOptions::new().append(true), path);
        let (file, is_new) = match self.take() {
            Some(file) => (file, false),
            None => (reopen(&self.path)?, true),
        };
        if identity(&file)? != self.identity {
            return Err(io::Error::other("another file has taken its place"));
        }
        if is_new {
            lock(&file);
        }
        Ok(self.file.insert(file))
    }

    /// For a thread with another table of descriptors: takes the one among `copies` that is this
    /// file. Its name may lead elsewhere by now, or be closed to us.
    pub fn adopt(&mut self, copies: impl Iterator<Item = OwnedFd>) {
        let copy = copies.map(File::from).find(|copy| identity(copy).ok() == Some(self.identity));
        std::mem::forget(std::mem::replace(&mut self.file, copy));
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.get()?;
        file.write_all(bytes)?;
        if file.metadata()?.nlink() == 0 && self.is_regular {
            return Err(io::Error::other("it has been deleted"));
        }
        Ok(())
    }

    /// Some file systems report a failed write only now.
    pub fn close(mut self) -> io::Result<()> {
        self.take().map_or(Ok(()), |file| Ok(nix::unistd::close(file.into_raw_fd())?))
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        self.take();
    }
}

//! What takes a recording's bytes, and how it can fail.

use std::io;
use std::path::PathBuf;

use super::own_file::OwnFile;
use crate::sys::errno::describe;

/// Where a recording's files go. Every call is on the writer's thread.
pub trait Destination: Send {
    /// Begins the next file.
    fn open(&mut self) -> Result<PathBuf, Failure>;
    fn write(&mut self, chunk: &[u8]) -> Result<(), Failure>;
    fn close(&mut self) -> Result<(), Failure>;
    /// Why the open file had better end now, if it had.
    fn why_full(&mut self) -> Option<&'static str> {
        None
    }
    /// The file that it has open.
    fn file(&mut self) -> Option<&mut OwnFile> {
        None
    }
    /// Whether it runs the host's code, which expects the host's descriptors.
    fn uses_host_descriptors(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    pub errno: i32,
}

impl Failure {
    pub fn new(context: impl std::fmt::Display, error: &io::Error) -> Self {
        Self { message: format!("{context}: {}", describe(error)), ..Self::bare(error) }
    }

    pub fn bare(error: &io::Error) -> Self {
        Self { message: describe(error), errno: error.raw_os_error().unwrap_or(libc::EIO) }
    }
}

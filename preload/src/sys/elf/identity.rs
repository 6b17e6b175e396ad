//! Which file a loaded object came from.

use std::ops::Range;
use std::path::PathBuf;

/// A file that is or was loaded.
#[derive(Debug, PartialEq, Eq)]
pub struct ObjectFile {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub source: Source,
}

/// Where its contents can be read.
#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    /// Through `/proc`, which still has it after an upgrade.
    Executable,
    Library,
    /// The vDSO, which the kernel maps whole.
    Memory(Range<u64>),
}

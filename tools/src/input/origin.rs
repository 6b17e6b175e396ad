//! Tells by its content which profiler wrote a file, and opens it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use ljprof_core::source::{ReadError, Source};
use ljprof_core::{capture, tarantool};

use crate::text::plain_path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Ljprof,
    Tarantool,
}

/// Nothing has been taken from it yet, so it can be a pipe.
pub struct Opened {
    /// The file's path, fit to print.
    pub name: String,
    pub origin: Origin,
    pub file: BufReader<File>,
}

impl Opened {
    pub fn new(path: &Path) -> Result<Self> {
        let name = plain_path(path);
        let mut file = BufReader::new(File::open(path).with_context(|| name.clone())?);
        let origin = match file.fill_buf().with_context(|| name.clone())? {
            [first, ..] if tarantool::can_begin_file(*first) => Origin::Tarantool,
            _ => Origin::Ljprof,
        };
        Ok(Self { name, origin, file })
    }

    pub fn source(self) -> Result<Box<dyn Source>> {
        Ok(match self.origin {
            Origin::Ljprof => Box::new(capture::Reader::new(self.file).context(self.name)?),
            Origin::Tarantool => Box::new(tarantool::Reader::new(self.file).context(self.name)?),
        })
    }
}

/// Where a file was cut, since it is good up to there. Any other error is a failure.
pub fn tolerate_cut(name: &str, error: Option<ReadError>, has_events: bool) -> Result<Option<u64>> {
    match error {
        None => Ok(None),
        Some(ReadError::Cut { offset }) => Ok(Some(offset)),
        Some(error @ ReadError::Damaged { offset, .. }) if has_events => {
            bail!("{name}: {error}; `head -c {offset}` copies the part that can be read")
        }
        Some(error) => Err(anyhow!(error).context(name.to_owned())),
    }
}

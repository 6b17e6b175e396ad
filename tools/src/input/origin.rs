//! Tells by its content which profiler wrote a file, and opens it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use flate2::bufread::MultiGzDecoder;
use ljprof_core::source::{ReadError, Source};
use ljprof_core::{format, tarantool};

use super::progress::Meter;
use crate::text::plain_path;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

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
    /// Already unzipped.
    pub file: Box<dyn BufRead + Send>,
}

pub type BoxedSource = Box<dyn Source + Send>;

impl Opened {
    pub fn new(path: &Path) -> Result<Self> {
        Self::counted(path, &Meter::default()).with_context(|| name(path))
    }

    pub(super) fn counted(path: &Path, meter: &Meter) -> io::Result<Self> {
        let raw: Box<dyn Read + Send> = if !is_stdin(path) {
            Box::new(File::open(path)?)
        } else if io::stdin().is_terminal() {
            return Err(io::Error::other("it is a terminal; pipe a capture in, or name a file"));
        } else {
            Box::new(io::stdin())
        };
        let mut file: Box<dyn BufRead + Send> = Box::new(BufReader::new(meter.wrap(raw)));
        let mut magic = Vec::new();
        file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        file = Box::new(Cursor::new(magic).chain(file));
        if is_gzip {
            file = Box::new(BufReader::new(Unzipped(MultiGzDecoder::new(file))));
        }
        let origin = match file.fill_buf()? {
            [first, ..] if tarantool::can_begin_file(*first) => Origin::Tarantool,
            _ => Origin::Ljprof,
        };
        Ok(Self { name: name(path), origin, file })
    }

    pub fn source(self) -> Result<BoxedSource> {
        let name = self.name.clone();
        self.into_source().context(name)
    }

    /// Fails for what is no capture of ljprof's.
    pub fn capture(path: &Path) -> Result<BoxedSource, ReadError> {
        Ok(Box::new(format::CaptureReader::new(Self::counted(path, &Meter::default())?.file)?))
    }

    pub(super) fn into_source(self) -> Result<BoxedSource, ReadError> {
        Ok(match self.origin {
            Origin::Ljprof => Box::new(format::CaptureReader::new(self.file)?),
            Origin::Tarantool => Box::new(tarantool::DumpReader::new(self.file)?),
        })
    }
}

/// Ends where a gzip stream was cut, so that the file inside reads as one that was cut.
struct Unzipped<R>(MultiGzDecoder<R>);

impl<R: BufRead> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            outcome => outcome,
        }
    }
}

pub(super) fn is_gzip(file: &File) -> bool {
    let mut magic = [0; GZIP_MAGIC.len()];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == GZIP_MAGIC
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn name(path: &Path) -> String {
    if is_stdin(path) { "stdin".into() } else { plain_path(path) }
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

//! Destinations with no naming, rotation or allowance of disk. Runs on a writer's thread.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use ljprof_core::event::Event;

use super::destination::{Destination, Failure};
use super::format::Format;
use super::own_file::OwnFile;

/// One file, which replaces any of its name. Its failures are worded as Tarantool's.
pub struct PlainFile {
    path: PathBuf,
    file: Option<OwnFile>,
}

impl PlainFile {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), file: None }
    }
}

impl Destination for PlainFile {
    fn open(&mut self) -> Result<PathBuf, Failure> {
        // It may have to be opened again, after the host has changed its directory.
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        let file = OwnFile::open(&path, OpenOptions::new().create(true).truncate(true));
        self.file = Some(file.map_err(|error| Failure::new(self.path.display(), &error))?);
        Ok(path)
    }

    fn write(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.get().and_then(|mut file| file.write_all(chunk)).map_err(|error| Failure::bare(&error))
    }

    fn file(&mut self) -> Option<&mut OwnFile> {
        self.file.as_mut()
    }

    fn close(&mut self) -> Result<(), Failure> {
        self.file.take().map_or(Ok(()), OwnFile::close).map_err(|error| Failure::bare(&error))
    }
}

/// For a recording that is there only to keep the timers running.
pub struct Nowhere;

impl Format for Nowhere {
    fn push(&mut self, _: &Event) {}

    fn pending(&self) -> usize {
        0
    }

    fn seal(&mut self, _: &mut Vec<u8>) {}
}

impl Destination for Nowhere {
    fn open(&mut self) -> Result<PathBuf, Failure> {
        Ok(PathBuf::new())
    }

    fn write(&mut self, _: &[u8]) -> Result<(), Failure> {
        Ok(())
    }

    fn close(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

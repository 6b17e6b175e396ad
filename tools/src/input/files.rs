//! Turns paths into the files to read: each once, and in the order that a merge needs.

use std::cmp::Reverse;
use std::fs;
use std::io::{ErrorKind, Read};

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ljprof_core::analysis::Process;
use ljprof_core::event::{Event, Meta};
use ljprof_core::format::MAGIC;
use ljprof_core::source::ReadError;
use rustc_hash::FxHashSet;

use super::listing::{Listing, identity};
use super::origin::{BoxedSource, is_stdin, name};
use super::progress::{Meter, Progress};
use super::scope::{Offered, Scope};
use super::{Code, Opened, Origin, Warning};

pub struct Found {
    pub path: PathBuf,
    pub name: String,
    pub origin: Origin,
    pub meta: Meta,
    /// `None` for a pipe.
    pub bytes: Option<u64>,
    /// A pipe cannot be opened again. Other files are, since there can be thousands.
    pipe: Option<BoxedSource>,
    meter: Meter,
}

impl Found {
    /// With `only`, a file of another origin is foreign.
    fn new(path: &Path, bytes: Option<u64>, only: Option<Origin>) -> Result<Self, ReadError> {
        let meter = Meter::default();
        let opened = Opened::counted(path, &meter)?;
        let (name, origin) = (opened.name.clone(), opened.origin);
        if only.is_some_and(|only| only != origin) {
            return Err(ReadError::Foreign);
        }
        let source = opened.into_source()?;
        let meta = source.meta().clone();
        let pipe = bytes.is_none().then_some(source);
        Ok(Self { path: path.into(), name, origin, meta, bytes, pipe, meter })
    }

    /// How many events it holds, and whether it ends as a recording does. A pipe can be read only
    /// once, so it does not say.
    fn extent(&self) -> Option<(usize, bool)> {
        self.pipe.is_none().then_some(())?;
        let mut source = Opened::new(&self.path).ok()?.source().ok()?;
        let (mut events, mut extent) = (Vec::new(), (0, false));
        while source.read(&mut events).is_ok() && !events.is_empty() {
            extent = (extent.0 + events.len(), events.last() == Some(&Event::Complete));
            events.clear();
        }
        Some(extent)
    }

    /// `None` if it has been deleted since it was found, as the oldest of a history are.
    pub fn source(&mut self, progress: &Progress) -> Result<Option<BoxedSource>> {
        self.meter.connect(progress);
        if self.pipe.is_some() {
            return Ok(self.pipe.take());
        }
        match Opened::counted(&self.path, &self.meter) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.context(self.name.clone())?.source().map(Some),
        }
    }
}

#[derive(Default)]
pub struct Files {
    /// Never empty.
    pub found: Vec<Found>,
    pub skipped: Vec<Warning>,
}

impl Files {
    pub fn find(paths: &[PathBuf], scope: &Scope) -> Result<Self> {
        scope.check_order()?;
        let (mut files, mut seen) = (Self::default(), FxHashSet::default());
        for path in paths {
            let is_stdin = is_stdin(path);
            let facts = (!is_stdin).then(|| fs::metadata(path)).transpose();
            let facts = facts.with_context(|| name(path))?;
            if !seen.insert(facts.as_ref().map(identity)) {
                continue;
            }
            if facts.as_ref().is_some_and(|facts| facts.is_dir()) {
                files.add_folder(path, scope.recursive, &mut seen)?;
            } else {
                let bytes = facts.filter(|facts| facts.is_file()).map(|facts| facts.len());
                files.found.push(Found::new(path, bytes, None).with_context(|| name(path))?);
            }
        }
        files.narrow(scope)?;
        files.found.sort_by(|a, b| order(&a.meta).cmp(&order(&b.meta)));
        files.skip_copies();
        files.choose_snapshots(paths)?;
        Ok(files)
    }

    fn narrow(&mut self, scope: &Scope) -> Result<()> {
        if let Some(file) = self.found.iter().find(|file| file.origin == Origin::Tarantool) {
            ensure!(
                !scope.has_times() && scope.hosts.is_empty(),
                "{}: Tarantool's files hold no times or host names to filter by",
                file.name
            );
        }
        let mut offered = Offered::default();
        self.found.retain(|it| {
            scope.admits(&it.meta, it.bytes.map(|bytes| (&*it.path, bytes)), &mut offered)
        });
        scope.check_hosts(&offered)?;
        ensure!(!self.found.is_empty(), scope.took_nothing(&offered));
        Ok(())
    }

    /// Takes ljprof's captures alone. A file of Tarantool's beside them may be an export of one.
    fn add_folder(
        &mut self,
        folder: &Path,
        is_recursive: bool,
        seen: &mut FxHashSet<Option<(u64, u64)>>,
    ) -> Result<()> {
        let listing = Listing::of(folder, is_recursive).with_context(|| name(folder))?;
        listing
            .unreadable
            .iter()
            .for_each(|(path, error)| self.skip(name(path), &error.to_string()));
        let mut has_capture = false;
        for (path, facts) in listing.files {
            match Found::new(&path, Some(facts.len()), Some(Origin::Ljprof)) {
                Ok(found) => {
                    has_capture = true;
                    self.found.extend(seen.insert(Some(identity(&facts))).then_some(found));
                }
                Err(error @ (ReadError::Newer { .. } | ReadError::Damaged { .. })) => {
                    return Err(error).with_context(|| name(&path));
                }
                // It has been deleted to make room.
                Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound => {}
                // One that has only just been made has no description yet.
                Err(error @ ReadError::Cut { .. }) => self.skip(name(&path), &error.to_string()),
                Err(error) if is_named_as_capture(&path) => {
                    self.skip(name(&path), &error.to_string())
                }
                Err(_) => {}
            }
        }
        let cause = (self.skipped.last()).and_then(|warning| {
            Some(format!(" ({}: {})", warning.file.as_ref()?, warning.message))
        });
        ensure!(
            has_capture,
            "{}: no capture in this folder{}{}",
            name(folder),
            cause.unwrap_or_default(),
            if listing.has_folders && !is_recursive {
                "; --recursive reads those within it"
            } else {
                ""
            }
        );
        Ok(())
    }

    /// Snapshots and recordings make no one profile, and two snapshots of a process do not add up.
    fn choose_snapshots(&mut self, named: &[PathBuf]) -> Result<()> {
        let recording =
            self.found.iter().find(|it| it.meta.snapshot.is_none()).map(|it| it.name.clone());
        let mut found = std::mem::take(&mut self.found).into_iter().peekable();
        while let Some(file) = found.next() {
            let later = found
                .peek()
                .filter(|next| Process::identity(&next.meta) == Process::identity(&file.meta));
            let cause = match (&recording, later) {
                _ if file.meta.snapshot.is_none() => None,
                (Some(other), _) => Some(format!(
                    "it is a heap snapshot, and {other} is a recording; read it alone"
                )),
                (None, later) => later.map(|it| {
                    format!(
                        "{} is a later snapshot of its process; `ljprof diff` compares two",
                        it.name
                    )
                }),
            };
            match cause {
                Some(cause) if named.contains(&file.path) => bail!("{}: {cause}", file.name),
                Some(cause) => self.skip(file.name, &cause),
                None => self.found.push(file),
            }
        }
        Ok(())
    }

    /// No two captures have one process and one starting time, to the nanosecond. A copy can have
    /// been made while the file was being written, so the one that holds the most is kept.
    fn skip_copies(&mut self) {
        let mut found = std::mem::take(&mut self.found).into_iter().peekable();
        while let Some(first) = found.next() {
            let mut copies = vec![first];
            while let Some(copy) =
                found.next_if(|it| it.origin == Origin::Ljprof && it.meta == copies[0].meta)
            {
                copies.push(copy);
            }
            if copies.len() > 1 {
                copies.sort_by_cached_key(|copy| Reverse(copy.extent()));
            }
            let pipe = copies.iter().position(|copy| copy.pipe.is_some());
            let is_cut_short =
                |best: &Found| best.extent().is_none_or(|(_, is_complete)| !is_complete);
            let kept = copies.remove(pipe.filter(|_| is_cut_short(&copies[0])).unwrap_or(0));
            for copy in copies {
                self.skip(copy.name, &format!("it is a copy of {}", kept.name));
            }
            self.found.push(kept);
        }
    }

    fn skip(&mut self, name: String, cause: &str) {
        let message = format!("not read: {cause}");
        self.skipped.push(Warning { code: Code::Skipped, message, file: Some(name) });
    }
}

fn order(meta: &Meta) -> impl Ord {
    (Process::identity(meta), meta.started_unix_nanos)
}

/// Whether a regular file is one of ljprof's captures, by its name or by its content.
pub fn is_capture(path: &Path) -> bool {
    is_named_as_capture(path)
        || Opened::new(path).is_ok_and(|it| it.origin == Origin::Ljprof && it.source().is_ok())
}

/// What kind of recording a regular file holds, also one that is cut, damaged or too new to read.
pub fn recording_in(path: &Path) -> Option<Origin> {
    let mut start = Vec::new();
    if let Ok(opened) = Opened::new(path) {
        let _ = opened.file.take(MAGIC.len() as u64).read_to_end(&mut start);
    }
    match start[..] {
        // It has not been written yet, or we may not read it.
        [] => is_named_as_capture(&path.canonicalize().ok()?).then_some(Origin::Ljprof),
        // No text has such a byte where a dump has its version.
        [b'l', b'j', b's', 0..b'\t', ..] => Some(Origin::Tarantool),
        _ => MAGIC.starts_with(&start).then_some(Origin::Ljprof),
    }
}

pub fn is_named_as_capture(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    name.ends_with(b".ljprof") || name.ends_with(b".ljprof.gz")
}

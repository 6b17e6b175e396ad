//! Writes what a command made to `-o OUT`, or else to stdout.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ljprof_core::format::CaptureReader;
use ljprof_core::source::Source;

use crate::input::{Origin, is_capture, recording_in};
use crate::out_of_memory::Unfinished;
use crate::text::plain_path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Text,
    Binary,
    /// Binary, and for its owner alone. It may replace an earlier one.
    Snapshot,
}

pub struct Output<'a> {
    /// `None` is stdout.
    path: Option<&'a Path>,
    content: Content,
}

impl<'a> Output<'a> {
    /// Writes nothing yet, so call it before a long read. `inputs` are captures or folders of
    /// them. As `path`, `-` is stdout, and among `inputs` it is stdin.
    pub fn new(
        path: Option<&'a Path>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
        content: Content,
    ) -> Result<Self> {
        let stdout = Identity::of_stream(io::stdout());
        // `/dev/stdout` can lead to a file that the shell opened, which is not ours to replace.
        let is_stdout =
            |path: &Path| is_dash(path) || (stdout.is_some() && Identity::of(path) == stdout);
        let output = Self { path: path.filter(|path| !is_stdout(path)), content };
        if output.path.is_none() {
            output.refuse_terminal(&io::stdout())?;
        }
        if let Some(target) = output.path.map_or(stdout, Identity::of) {
            let is_input = inputs.into_iter().any(|input| target.is_read_by(input.as_ref()));
            ensure!(!is_input, "{}: refusing to overwrite the capture", output.name());
        }
        output.path.map_or(Ok(()), |path| refuse_recording(path, &output))?;
        Ok(output)
    }

    pub fn is_stdout(&self) -> bool {
        self.path.is_none()
    }

    /// An earlier file is replaced only once `contents` has succeeded. An `io::Error` from it is
    /// taken to be a failure to write; any other error is passed on as it is.
    pub fn write(self, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let written = match self.path {
            None => buffered(io::stdout().lock(), contents),
            Some(path) => self.write_file(path, contents),
        };
        written.map_err(|error| match error.chain().next() {
            Some(cause) if cause.is::<io::Error>() => {
                let to = if self.path.is_none() { "to " } else { "" };
                error.context(format!("cannot write {to}{}", self.name()))
            }
            _ => error,
        })
    }

    fn write_file(
        &self,
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        // Opening it shows whether it may be written, which a rename would not ask.
        let (path, permissions) = match OpenOptions::new().write(true).open(path) {
            Ok(file) if !file.metadata()?.is_file() => {
                self.refuse_terminal(&file)?;
                return buffered(file, contents);
            }
            Ok(file) => (fs::canonicalize(path)?, Some(file.metadata()?.permissions())),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            Err(_) => (end_of_links(path)?, None),
        };
        let mut draft = tempfile::Builder::new()
            .prefix(".ljprof-draft-")
            .make_in(path.parent().context("it is not a file")?, |path| File::create_new(path))?;
        let _unfinished = Unfinished::new(draft.path());
        let private = (self.content == Content::Snapshot).then(|| Permissions::from_mode(0o600));
        if let Some(permissions) = private.or(permissions) {
            draft.as_file().set_permissions(Permissions::from_mode(permissions.mode() & 0o777))?;
        }
        buffered(draft.as_file_mut(), contents)?;
        draft.as_file().sync_all()?;
        // A recording may have begun there meanwhile.
        refuse_recording(&path, self)?;
        draft.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    }

    fn refuse_terminal(&self, stream: &impl IsTerminal) -> Result<()> {
        ensure!(
            self.content == Content::Text || !stream.is_terminal(),
            "refusing to write a binary file to a terminal; use -o OUT"
        );
        Ok(())
    }

    fn name(&self) -> String {
        self.path.map_or("stdout".into(), plain_path)
    }
}

/// Fails if the shell has pointed stdout at a recording, as `>>` can.
pub fn check_stdout() -> Result<()> {
    let path = Path::new("/proc/self/fd/1");
    // One that `>` has emptied has nothing left to lose.
    if fs::metadata(path).is_ok_and(|file| file.len() > 0) {
        refuse_recording(path, &Output { path: None, content: Content::Text })?;
    }
    Ok(())
}

fn refuse_recording(path: &Path, output: &Output) -> Result<()> {
    let name = output.name();
    let is_snapshot = || {
        let reader = File::open(path).ok().and_then(|file| CaptureReader::new(file).ok());
        reader.is_some_and(|it| it.meta().snapshot.is_some())
    };
    let what = match path.is_file().then(|| recording_in(path)).flatten() {
        None => return Ok(()),
        Some(Origin::Ljprof) if output.content == Content::Snapshot && is_snapshot() => {
            return Ok(());
        }
        Some(Origin::Ljprof) => "capture",
        Some(Origin::Tarantool) => "dump of Tarantool's profiler",
    };
    bail!("{name}: refusing to overwrite the {what}; name another output, or delete it first")
}

/// Where a file that does not exist yet is to be made.
fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.with_file_name(target);
    }
    Ok(path)
}

fn buffered(out: impl Write, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(out);
    contents(&mut out)?;
    Ok(out.flush()?)
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// Of a regular file: only that has contents to lose.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        Self::new(fs::metadata(path).ok()?)
    }

    fn of_stream(stream: impl AsFd) -> Option<Self> {
        Self::new(File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata().ok()?)
    }

    fn is_read_by(self, input: &Path) -> bool {
        if is_dash(input) {
            return Self::of_stream(io::stdin()) == Some(self);
        }
        let Ok(folder) = fs::read_dir(input) else { return Self::of(input) == Some(self) };
        // An earlier export can lie among the captures, and may be replaced.
        let mut paths = folder.flatten().map(|entry| entry.path());
        paths.any(|path| Self::of(&path) == Some(self) && is_capture(&path))
    }

    fn new(file: Metadata) -> Option<Self> {
        file.is_file().then(|| Self { device: file.dev(), inode: file.ino() })
    }
}

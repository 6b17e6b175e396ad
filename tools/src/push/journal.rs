//! Remembers what has been sent of each capture, in a file of lines where the last one holds.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use serde::{Deserialize, Serialize};

use crate::input::identity;
use crate::text::plain_path;

const FIRST_LINE: &str = "ljprof push 1\n";
/// The file is written anew when it has so many more lines than it needs.
const SPARE_LINES: usize = 256;

/// Places in a capture are counts of its events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub path: String,
    /// Up to here it has been cut into slices.
    pub cut: u64,
    /// Those of them that the server does not have whole.
    pub unsent: Vec<Slice>,
    /// Its length, when all of it had been cut.
    pub bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Slice {
    pub from: u64,
    pub to: u64,
    /// The numbers of its requests that need not be made again.
    pub done: Vec<usize>,
}

pub struct Journal {
    path: PathBuf,
    file: Flock<File>,
    captures: BTreeMap<String, Progress>,
    lines: usize,
}

impl Journal {
    pub fn open(path: PathBuf) -> Result<Self> {
        let name = plain_path(&path);
        let mut options = OpenOptions::new();
        // Others may be able to write to the folder.
        options.read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(&path).with_context(|| {
            format!("cannot note in {name} what is sent, so name another file with --state")
        })?;
        let is_current = |file: &File| {
            Some(identity(&file.metadata().ok()?) == identity(&fs::metadata(&path).ok()?))
        };
        let mut file = match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Ok(file) if is_current(&file) == Some(true) => file,
            Ok(_) | Err((_, Errno::EWOULDBLOCK)) => {
                bail!("another `ljprof push` is sending these captures there; it holds {name}")
            }
            Err((_, error)) => return Err(error).context(name),
        };
        let (mut text, facts) = (Vec::new(), file.metadata()?);
        ensure!(facts.is_file() && facts.nlink() == 1, "{name}: it is no plain file");
        file.read_to_end(&mut text).context(name.clone())?;
        ensure!(
            text.is_empty() || text.starts_with(FIRST_LINE.as_bytes()),
            "{name}: it is not a file in which this `ljprof push` notes what is sent"
        );
        // A kill can have cut the last line.
        let captures =
            text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let mut journal = Self {
            path,
            file,
            captures: captures.collect::<Vec<(String, Progress)>>().into_iter().collect(),
            lines: 0,
        };
        journal.rewrite().context(name)?;
        Ok(journal)
    }

    pub fn get(&self, id: &str) -> Option<&Progress> {
        self.captures.get(id)
    }

    pub fn set(&mut self, id: &str, progress: &Progress) -> Result<()> {
        self.captures.insert(id.into(), progress.clone());
        self.lines += 1;
        self.file
            .write_all(&line(id, progress))
            .with_context(|| format!("cannot write {}", plain_path(&self.path)))
    }

    /// Now and then, forgets the captures that are gone.
    pub fn tidy(&mut self, is_there: impl Fn(&str) -> bool, is_last: bool) -> Result<()> {
        if !is_last && self.lines < SPARE_LINES + 2 * self.captures.len() {
            return Ok(());
        }
        self.captures.retain(|id, it| is_there(id) || Path::new(&it.path).exists());
        self.rewrite().with_context(|| format!("cannot write {}", plain_path(&self.path)))
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let (file, temporary) =
            tempfile::Builder::new().prefix(".ljprof-push").tempfile_in(folder)?.into_parts();
        let mut file = Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|it| it.1)?;
        let lines = self.captures.iter().flat_map(|(id, progress)| line(id, progress));
        file.write_all(&FIRST_LINE.bytes().chain(lines).collect::<Vec<_>>())?;
        file.sync_data()?;
        temporary.persist(&self.path)?;
        (self.file, self.lines) = (file, self.captures.len());
        Ok(())
    }
}

fn line(id: &str, progress: &Progress) -> Vec<u8> {
    format!("{}\n", serde_json::json!([id, progress])).into_bytes()
}

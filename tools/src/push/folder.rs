//! Watches a folder for captures. Only a file that has changed is opened.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ljprof_core::event::Meta;
use ljprof_core::source::ReadError;
use rustc_hash::FxHashMap;

use crate::input::{Listing, Opened, Scope, identity, is_named_as_capture, print_warning};
use crate::text::{plain, plain_path};

#[derive(Clone)]
pub struct Capture {
    /// The same for every copy of it, and the earliest sorts first.
    pub id: String,
    pub path: PathBuf,
    pub inode: (u64, u64),
    pub bytes: u64,
}

struct Seen {
    stamp: ((u64, u64), u64, i64, i64),
    /// `None` for what is not to be sent.
    id: Option<String>,
    has_failed: bool,
}

#[derive(Default)]
pub struct Folder {
    seen: FxHashMap<PathBuf, Seen>,
    /// How many captures could not be read.
    pub failures: u64,
}

impl Folder {
    /// `path` can also be one capture. Of copies, it gives the longest.
    pub fn look(&mut self, path: &Path, scope: &Scope) -> Result<BTreeMap<String, Capture>> {
        let facts = fs::metadata(path).with_context(|| plain_path(path))?;
        let files = match facts.is_dir() {
            true => Listing::of(path, scope.recursive).with_context(|| plain_path(path))?.files,
            false => {
                Opened::capture(path).with_context(|| plain_path(path))?;
                vec![(path.into(), facts)]
            }
        };
        let (mut before, mut captures) =
            (std::mem::take(&mut self.seen), BTreeMap::<_, Capture>::new());
        for (path, facts) in files {
            let seen = self.examine(&path, &facts, before.remove(&path), scope);
            if let Some(id) = &seen.id
                && captures.get(id).is_none_or(|copy| copy.bytes < facts.len())
            {
                captures.insert(
                    id.clone(),
                    Capture {
                        id: id.clone(),
                        path: path.clone(),
                        inode: identity(&facts),
                        bytes: facts.len(),
                    },
                );
            }
            self.seen.insert(path, seen);
        }
        Ok(captures)
    }

    fn examine(
        &mut self,
        path: &Path,
        facts: &Metadata,
        before: Option<Seen>,
        scope: &Scope,
    ) -> Seen {
        let stamp = (identity(facts), facts.len(), facts.ctime(), facts.ctime_nsec());
        let had_failed = before.as_ref().is_some_and(|it| it.has_failed);
        if let Some(same) = before.filter(|it| it.stamp == stamp) {
            return same;
        }
        let (id, error) = match Opened::capture(path) {
            Ok(source) => (
                Some(source.meta())
                    .filter(|it| it.snapshot.is_none() && scope.has(it, path, facts.len()))
                    .map(id_of),
                None,
            ),
            Err(ReadError::Empty | ReadError::Foreign | ReadError::Cut { .. }) => (None, None),
            Err(ReadError::Io(error))
                if error.kind() == ErrorKind::NotFound || !is_named_as_capture(path) =>
            {
                (None, None)
            }
            Err(error) => (None, Some(error)),
        };
        if let Some(error) = error.as_ref().filter(|_| !had_failed) {
            print_warning(&plain_path(path), &format!("not sent: {error}"));
            self.failures += 1;
        }
        Seen { stamp, id, has_failed: error.is_some() }
    }
}

pub fn id_of(meta: &Meta) -> String {
    format!("{:020} {} {}", meta.started_unix_nanos, meta.pid, plain(&meta.host_name))
}

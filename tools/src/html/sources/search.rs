//! Where a chunk's file is sought: where it was recorded, and failing that by its path's ending.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use ljprof_core::analysis::Recording;

use super::file::{Reader, SourceFile};
use super::listing::Chunk;
use super::missing::Missing;

/// How many of a path's last parts are tried under a `--source-dir`.
const LONGEST_TAIL: usize = 16;
/// How many words of the host's command line are tried as folders.
const MOST_ARGUMENTS: usize = 16;

pub struct Search<'a> {
    reader: Reader,
    given: &'a [PathBuf],
    /// The folders in which each relative chunk is known to have been loaded.
    loaded_in: BTreeMap<&'a [u8], Vec<&'a Path>>,
    first_folders: BTreeSet<&'a Path>,
    /// Those of the hosts that loaded nothing anywhere else.
    only_folders: BTreeSet<&'a Path>,
    /// A host such as `love game/` names its chunks from there, and never enters it.
    arguments: Vec<PathBuf>,
}

pub struct Found {
    pub file: SourceFile,
    /// Its path, if that is not the recorded one.
    pub elsewhere: Option<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(recording: &'a Recording, given: &'a [PathBuf], reader: Reader) -> Self {
        let mut loaded_in = BTreeMap::<_, Vec<_>>::new();
        for load in &recording.loads {
            loaded_in.entry(&*load.chunk).or_default().push(path(&load.directory));
        }
        let (files, meta) = (recording.files.iter(), &recording.meta);
        let first_folders = files.clone().map(|file| path(&file.meta.directory)).collect();
        let settled = files.filter(|file| !file.has_loads);
        let only_folders = settled.map(|file| path(&file.meta.directory)).collect();
        let words = meta.arguments.iter().skip(1).take(MOST_ARGUMENTS);
        let arguments = words.map(|word| path(&meta.directory).join(path(word)));
        let arguments = arguments.filter(|folder| folder.is_dir()).collect();
        Self { reader, given, loaded_in, first_folders, only_folders, arguments }
    }

    pub fn find(&mut self, chunk: &Chunk, name: &[u8]) -> Result<Found, Missing> {
        let name = path(name);
        let mut reason = match self.at_recorded_path(chunk, name) {
            Ok(file) => return Ok(Found { file, elsewhere: None }),
            // It is the file that ran, and no other is to stand in for it.
            Err(reason @ (Missing::OtherName | Missing::TooLarge)) => return Err(reason),
            Err(reason) => reason,
        };
        let given = tails(name).flat_map(|tail| self.given.iter().map(move |dir| dir.join(&tail)));
        let is_unseen = reason == Missing::NotFound && name.is_relative();
        let beside = self.arguments.iter().filter(|_| is_unseen).map(|folder| folder.join(name));
        for place in given.chain(beside) {
            match fitting(&mut self.reader, chunk, &place) {
                Ok(file) => return Ok(Found { file, elsewhere: Some(place) }),
                Err(missing) => reason = reason.max(missing),
            }
        }
        Err(reason)
    }

    fn at_recorded_path(&mut self, chunk: &Chunk, name: &Path) -> Result<SourceFile, Missing> {
        let places: BTreeSet<_> = match self.loaded_in.get(&*chunk.id) {
            Some(folders) => {
                folders.iter().chain(&self.only_folders).map(|it| it.join(name)).collect()
            }
            None => self.first_folders.iter().map(|folder| folder.join(name)).collect(),
        };
        let (mut found, mut reason) = (None::<SourceFile>, Missing::NotFound);
        for place in places {
            match fitting(&mut self.reader, chunk, &place) {
                Ok(file) if found.as_ref().is_some_and(|other| other.text != file.text) => {
                    return Err(Missing::Ambiguous);
                }
                Ok(file) => found = Some(file),
                Err(missing) => reason = reason.max(missing),
            }
        }
        match found {
            Some(_) if reason >= Missing::Changed => Err(Missing::Ambiguous),
            found => found.ok_or(reason),
        }
    }
}

fn fitting(reader: &mut Reader, chunk: &Chunk, place: &Path) -> Result<SourceFile, Missing> {
    let file = reader.read(place)?;
    let misfit = if file.language.keeps_lines { Missing::Changed } else { Missing::Translated };
    if chunk.fits(&file.text, file.language.openers) { Ok(file) } else { Err(misfit) }
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `a/b/c.lua`, `b/c.lua` and `c.lua`. None leads out of the folder that it is joined to.
fn tails(file: &Path) -> impl Iterator<Item = PathBuf> {
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    let parts: Vec<_> = file.components().rev().take_while(is_name).take(LONGEST_TAIL).collect();
    (1..=parts.len()).rev().map(move |length| parts[..length].iter().rev().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_tail_leads_out_of_its_folder() {
        let tails: Vec<_> = tails(Path::new("/srv/../../lib/a.lua")).collect();
        assert_eq!(tails, ["lib/a.lua", "a.lua"].map(PathBuf::from));
    }
}

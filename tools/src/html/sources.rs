//! Finds the text of a capture's Lua chunks.
//!
//! A capture can name any path, and a page gets passed around. So a file is embedded only if it
//! is Lua source, of a modest size, whose lines agree with what the capture says of them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use ljprof_core::event::{Meta, Text};
use serde::Serialize;

use crate::text::{base_name, plain_code};

const LARGEST_FILE: usize = 1 << 20;
const LARGEST_SUM: usize = 16 << 20;
/// Files that are then left out count too: a capture can name one file in countless ways.
const MOST_READ: usize = 256 << 20;
/// How many of a path's last parts are tried under a `--source-dir`.
const LONGEST_TAIL: usize = 16;
const INTERPRETERS: [&str; 3] = ["lua", "tarantool", "resty"];

pub struct SourceOptions {
    pub source_dir: Vec<PathBuf>,
    pub no_source: bool,
}

/// What a capture tells of one chunk.
pub struct Chunk {
    /// `@path`, `=label`, or the source itself.
    id: Text,
    name: String,
    /// The lines at which its functions are defined.
    pub definitions: BTreeSet<u32>,
    /// The highest line seen running.
    pub last_line: u32,
}

impl Chunk {
    pub fn new(id: Text, name: String) -> Self {
        Self { id, name, definitions: BTreeSet::new(), last_line: 0 }
    }

    /// Its lines, if each function is where the capture has it.
    fn lines_in(&self, text: &[u8]) -> Result<Vec<String>, Missing> {
        let lines = lines_of(text);
        let defines = |&line: &u32| {
            // LuaJIT takes the line of the parenthesis for a function that has no statement.
            let starts = |text: &&[u8]| {
                text.windows(8).any(|word| word == b"function")
                    || text.trim_ascii().starts_with(b"(")
            };
            line == 0 || lines.get(line as usize - 1).is_some_and(starts)
        };
        let fits = self.last_line as usize <= lines.len() && self.definitions.iter().all(defines);
        if fits { Ok(lines.into_iter().map(plain_code).collect()) } else { Err(Missing::Changed) }
    }
}

#[derive(Serialize)]
pub struct Source {
    pub name: String,
    pub lines: Vec<String>,
    pub note: Option<&'static str>,
    /// Whether the text came from a file.
    #[serde(skip)]
    pub is_file: bool,
    /// Whether the file may no longer be what ran.
    #[serde(skip)]
    pub is_stale: bool,
}

/// Why there is no text. Of several files tried, the one that came nearest gives the reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    Unwanted,
    NoFile,
    NotFound,
    NotLua,
    TooLarge,
    NoRoom,
    Changed,
    Ambiguous,
}

impl Missing {
    fn note(self) -> &'static str {
        match self {
            Self::Unwanted => "The text was left out by --no-source.",
            Self::NoFile => "This code was not loaded from a file.",
            Self::NotFound => "The file was not found. --source-dir says where to look.",
            Self::NotLua => "The file is left out: it is not a regular file of Lua source.",
            Self::TooLarge => "The file is left out: it is over 1 MiB.",
            Self::NoRoom => "The text is left out: the capture names too much source.",
            Self::Changed => "The file is left out: its lines are not those that were recorded.",
            Self::Ambiguous => "The file is left out: the recordings' folders hold different ones.",
        }
    }
}

const NEWER: &str = "The file is newer than the recording, so figures may be on the wrong lines.";
const UNDATED: &str = "The recording has no date, so the file may have changed since.";

struct Found {
    lines: Vec<String>,
    /// `None` for code that was loaded from a string.
    modified: Option<SystemTime>,
}

impl SourceOptions {
    pub fn find<'a>(
        &self,
        chunks: Vec<Chunk>,
        recordings: impl Iterator<Item = &'a Meta> + Clone,
    ) -> Vec<Source> {
        let folders: BTreeSet<_> = recordings.clone().map(|meta| path(&meta.directory)).collect();
        let started = recordings.map(|meta| meta.started_unix_nanos).min().unwrap_or(0);
        let is_dated = started > 0;
        let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(started);
        let (mut room, mut read) = (LARGEST_SUM, 0);
        let source = |chunk: Chunk| {
            let found = self.text(&chunk, &folders, &mut read).and_then(|found| {
                let size = found.lines.iter().map(|line| line.len() + 1).sum();
                room = room.checked_sub(size).ok_or(Missing::NoRoom)?;
                Ok(found)
            });
            let name = chunk.name;
            match found {
                Ok(Found { lines, modified }) => {
                    let is_stale = modified.is_some_and(|modified| modified > started);
                    let note = is_stale.then_some(if is_dated { NEWER } else { UNDATED });
                    Source { name, lines, note, is_file: modified.is_some(), is_stale }
                }
                Err(missing) => {
                    let (note, is_stale) = (Some(missing.note()), missing >= Missing::Changed);
                    Source { name, lines: Vec::new(), note, is_file: false, is_stale }
                }
            }
        };
        chunks.into_iter().map(source).collect()
    }

    fn text(
        &self,
        chunk: &Chunk,
        folders: &BTreeSet<&Path>,
        read: &mut usize,
    ) -> Result<Found, Missing> {
        let file = match &chunk.id[..] {
            _ if self.no_source => return Err(Missing::Unwanted),
            [b'@', file @ ..] => path(file),
            [b'=', ..] => return Err(Missing::NoFile),
            // C code can give any name to a chunk, and one word is more likely that than code.
            code if !code.iter().any(|byte| b" \n(=".contains(byte)) => {
                return Err(Missing::NoFile);
            }
            code => {
                let lines = chunk.lines_in(code).map_err(|_| Missing::NoFile)?;
                return Ok(Found { lines, modified: None });
            }
        };

        let mut reason = Missing::NotFound;
        let mut try_file = |file: PathBuf| {
            let found = read_lua(&file, read).and_then(|(text, modified)| {
                Ok(Found { lines: chunk.lines_in(&text)?, modified: Some(modified) })
            });
            found.inspect_err(|&missing| reason = reason.max(missing)).ok()
        };
        let mut given =
            tails(file).flat_map(|tail| self.source_dir.iter().map(move |dir| dir.join(&tail)));
        if let Some(found) = given.find_map(&mut try_file) {
            return Ok(found);
        }
        let recorded: BTreeSet<_> = folders.iter().map(|folder| folder.join(file)).collect();
        let mut found: Vec<_> = recorded.into_iter().filter_map(try_file).collect();
        if found.windows(2).any(|pair| pair[0].lines != pair[1].lines) {
            return Err(Missing::Ambiguous);
        }
        match found.pop() {
            Some(_) if reason == Missing::Changed && folders.len() > 1 => Err(Missing::Ambiguous),
            found => found.ok_or(reason),
        }
    }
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

/// A file's bytes and when they last changed. `read` counts the bytes of all calls.
fn read_lua(file: &Path, read: &mut usize) -> Result<(Vec<u8>, SystemTime), Missing> {
    if *read > MOST_READ {
        return Err(Missing::NoRoom);
    }
    // It is the target of a link whose name counts.
    let file = fs::canonicalize(file).map_err(|_| Missing::NotFound)?;
    // Merely opening a device or a pipe can have an effect, and so can reading from /proc, whose
    // files claim to be empty.
    let is_regular = |about: &fs::Metadata| about.is_file() && about.len() > 0;
    fs::metadata(&file).ok().filter(is_regular).ok_or(Missing::NotLua)?;
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    let opened = OpenOptions::new().read(true).custom_flags(flags).open(&file);
    let opened = opened.map_err(|_| Missing::NotFound)?;
    let about = opened.metadata().ok().filter(is_regular).ok_or(Missing::NotLua)?;

    let mut text = Vec::new();
    opened.take(LARGEST_FILE as u64 + 1).read_to_end(&mut text).map_err(|_| Missing::NotFound)?;
    *read += text.len();
    let is_lua = file.extension().is_some_and(|end| end == "lua") || runs_with_lua(&text);
    if !is_lua || text.contains(&0) {
        return Err(Missing::NotLua);
    }
    if text.len() > LARGEST_FILE {
        return Err(Missing::TooLarge);
    }
    Ok((text, about.modified().map_err(|_| Missing::NotFound)?))
}

/// Whether it starts with the likes of `#!/usr/bin/env tarantool`.
fn runs_with_lua(text: &[u8]) -> bool {
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or(text);
    let is_lua =
        |word| INTERPRETERS.iter().any(|name| base_name(word).starts_with(name.as_bytes()));
    first_line.starts_with(b"#!") && first_line.split(u8::is_ascii_whitespace).any(is_lua)
}

/// Lines as Lua counts them: each ends at `\n` or `\r`, or at the two together in either order.
fn lines_of(text: &[u8]) -> Vec<&[u8]> {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let end = rest.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(rest.len());
        lines.push(&rest[..end]);
        rest = match &rest[end..] {
            [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [_, rest @ ..] => rest,
            [] => &[],
        };
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_end_where_lua_ends_them() {
        assert_eq!(lines_of(b"a\r\nb\n\rc\rd\n\ne\n").join(&b'|'), b"a|b|c|d||e");
    }

    #[test]
    fn no_tail_leads_out_of_its_folder() {
        let tails: Vec<_> = tails(Path::new("/srv/../../lib/a.lua")).collect();
        assert_eq!(tails, ["lib/a.lua", "a.lua"].map(PathBuf::from));
    }
}

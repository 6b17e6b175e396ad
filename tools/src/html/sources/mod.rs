//! The text of a capture's Lua chunks, each with a note if it is missing or may not be what ran.

mod file;
mod listing;
mod missing;
mod outline;
mod search;
mod tokens;

pub use listing::Chunk;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ljprof_core::analysis::Recording;
use serde::Serialize;

use crate::text::{plain_code, plain_path};
use file::{LUA, Reader};
use listing::{lines_of, normalized};
use missing::Missing;
use outline::Outline;
use search::{Found, Search};

const LARGEST_SUM: usize = 16 << 20;

const NEWER: &str = "The file is newer than the recording, so figures may be on the wrong lines.";
const UNDATED: &str = "The recording has no date, so the file may have changed since.";
const TRANSLATED: &str = "The figures are for the lines of the Lua that was made from this file. \
    They are on the right ones only if its compiler kept them, as Fennel does with --correlate.";

pub struct SourceOptions {
    pub source_dir: Vec<PathBuf>,
    pub allow_source: Vec<PathBuf>,
    pub no_source: bool,
}

#[derive(Default, Serialize)]
pub struct Source {
    pub name: String,
    lines: Vec<String>,
    functions: Vec<[u32; 2]>,
    note: Option<String>,
    /// The part of the note that the terminal gets too.
    #[serde(skip)]
    pub warning: Option<&'static str>,
    /// Whether the text came from a file.
    #[serde(skip)]
    pub is_file: bool,
    /// Whether that file was found by its path's ending only.
    #[serde(skip)]
    pub is_guess: bool,
}

impl SourceOptions {
    pub fn find(&self, chunks: Vec<Chunk>, recording: &Recording) -> Vec<Source> {
        let mut search = Search::new(recording, &self.source_dir, Reader::new(&self.allow_source));
        let mut room = LARGEST_SUM;
        let source = |chunk: Chunk| {
            let source = match &chunk.id[..] {
                _ if self.no_source => Err(Missing::Unwanted),
                [b'@', name @ ..] => search.find(&chunk, name).and_then(|found| {
                    Source::of_file(found, recording.meta.started_unix_nanos, &mut room)
                }),
                _ => code_of(&chunk).and_then(|code| Source::of_text(&code, &mut room)),
            };
            Source { name: chunk.name, ..source.unwrap_or_else(Source::without_text) }
        };
        chunks.into_iter().map(source).collect()
    }
}

/// That of a chunk that was loaded from a string.
fn code_of(chunk: &Chunk) -> Result<Vec<u8>, Missing> {
    // C code can give any name to a chunk, and one word is more likely that than code.
    let is_label = chunk.id.starts_with(b"=") || !chunk.id.iter().any(|it| b" \n(=".contains(it));
    let code = Some(normalized(&chunk.id));
    code.filter(|code| !is_label && chunk.fits(code, LUA.openers)).ok_or(Missing::NoFile)
}

impl Source {
    fn without_text(missing: Missing) -> Self {
        let warning = missing.is_surprising().then(|| missing.note());
        Self { note: Some(missing.note().into()), warning, ..Self::default() }
    }

    fn of_text(text: &[u8], room: &mut usize) -> Result<Self, Missing> {
        let lines: Vec<_> = lines_of(text).map(plain_code).collect();
        let size = lines.iter().map(|line| line.len() + 1).sum();
        *room = room.checked_sub(size).ok_or(Missing::NoRoom)?;
        Ok(Self { lines, functions: Outline::of(text).functions, ..Self::default() })
    }

    fn of_file(found: Found, started_nanos: u64, room: &mut usize) -> Result<Self, Missing> {
        let Found { file, elsewhere } = found;
        let is_newer = file.modified > SystemTime::UNIX_EPOCH + Duration::from_nanos(started_nanos);
        let warning = is_newer.then_some(if started_nanos > 0 { NEWER } else { UNDATED });
        let guess = elsewhere.map(|path| {
            let path = plain_path(&path);
            format!("Found only by the ending of its path, as {path}, so it may be another file.")
        });
        let notes = [guess.as_deref(), warning, (!file.language.keeps_lines).then_some(TRANSLATED)];
        let notes: Vec<_> = notes.into_iter().flatten().collect();
        Ok(Self {
            note: (!notes.is_empty()).then(|| notes.join(" ")),
            warning,
            is_file: true,
            is_guess: guess.is_some(),
            ..Self::of_text(&file.text, room)?
        })
    }
}

//! Reads a file that a capture names, if it may go into a page.
//!
//! A capture can name any path, and a page gets passed around. So only what a capture cannot forge
//! admits a file: its real name, its own text, or the user's word.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::listing::{lines_of, normalized};
use super::missing::Missing;
use super::outline::Outline;
use crate::text::base_name;

const LARGEST_FILE: usize = 1 << 20;
/// Files that are then left out count too: a capture can name one file in countless ways.
const MOST_READ: usize = 256 << 20;

/// Known by the end of a file's name, or by the start of a program's name on its `#!` line.
pub struct Language {
    extensions: &'static [&'static str],
    programs: &'static [&'static str],
    /// A line that defines a function holds one of these.
    pub openers: &'static [&'static str],
    /// Whether the Lua that runs is sure to have the lines of the source.
    pub keeps_lines: bool,
}

pub const LUA: Language = Language {
    extensions: &["lua", "tl"],
    programs: &["lua", "tarantool", "resty", "nvim", "sysbench", "tl"],
    openers: &["function"],
    keeps_lines: true,
};

const LANGUAGES: [Language; 3] = [
    LUA,
    Language {
        extensions: &["fnl", "fnlm"],
        programs: &["fennel"],
        openers: &["(fn", "(lambda", "(λ", "#", "(partial"],
        keeps_lines: false,
    },
    Language {
        extensions: &["moon", "yue"],
        programs: &["moon", "yue"],
        openers: &["->", "=>"],
        keeps_lines: false,
    },
];

impl Language {
    fn is_of(&self, file: &Path, text: &[u8]) -> bool {
        let extension = file.extension().unwrap_or_default();
        let command = lines_of(text).next().and_then(|line| line.strip_prefix(b"#!"));
        let is_ours =
            |word| self.programs.iter().any(|name| base_name(word).starts_with(name.as_bytes()));
        self.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
            || command.is_some_and(|line| line.split(u8::is_ascii_whitespace).any(is_ours))
    }
}

pub struct SourceFile {
    /// Already `normalized`.
    pub text: Vec<u8>,
    pub modified: SystemTime,
    pub language: &'static Language,
}

pub struct Reader {
    /// With links resolved.
    allowed: Vec<PathBuf>,
    bytes_read: usize,
}

impl Reader {
    pub fn new(allowed: &[PathBuf]) -> Self {
        Self { allowed: allowed.iter().flat_map(fs::canonicalize).collect(), bytes_read: 0 }
    }

    pub fn read(&mut self, file: &Path) -> Result<SourceFile, Missing> {
        if self.bytes_read > MOST_READ {
            return Err(Missing::NoRoom);
        }
        // It is the target of a link whose name counts.
        let file = fs::canonicalize(file).map_err(reason)?;
        // Merely opening a device or a pipe can have an effect, and so can reading from /proc, whose
        // files claim to be empty.
        let is_regular = |about: &fs::Metadata| about.is_file() && about.len() > 0;
        fs::metadata(&file).ok().filter(is_regular).ok_or(Missing::NotText)?;
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let opened =
            OpenOptions::new().read(true).custom_flags(flags).open(&file).map_err(reason)?;
        let about = opened.metadata().ok().filter(is_regular).ok_or(Missing::NotText)?;

        let mut text = Vec::new();
        opened.take(LARGEST_FILE as u64 + 1).read_to_end(&mut text).map_err(reason)?;
        self.bytes_read += text.len();
        if text.contains(&0) {
            return Err(Missing::NotText);
        }
        if text.len() > LARGEST_FILE {
            return Err(Missing::TooLarge);
        }
        let text = normalized(&text);
        let language = match LANGUAGES.iter().find(|language| language.is_of(&file, &text)) {
            Some(language) if language.keeps_lines => language,
            _ if Outline::of(&text).is_program => &LUA,
            Some(language) => language,
            None if self.allowed.contains(&file) => &LUA,
            None => return Err(Missing::OtherName),
        };
        Ok(SourceFile { text, modified: about.modified().map_err(reason)?, language })
    }
}

fn reason(error: io::Error) -> Missing {
    match error.kind() {
        ErrorKind::PermissionDenied => Missing::Unreadable,
        _ => Missing::NotFound,
    }
}

//! Where captures go: a path with placeholders.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

const ACCEPTED: &str = "expected a path or a folder, in which % begins %e, %p, %h, %n, %t or %%";

/// The end of the year 9999, past which a time cannot be formatted.
const LAST_UNIX_SECOND: u64 = 253_402_300_799;

/// What the placeholders stand for.
#[derive(Clone, Copy, Debug)]
pub struct NameFacts<'a> {
    /// A path or a base name.
    pub executable: &'a OsStr,
    pub pid: u32,
    pub host_name: &'a OsStr,
    pub number: u32,
    pub unix_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Piece {
    Byte(u8),
    Executable,
    Pid,
    HostName,
    Number,
    Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutPattern {
    /// Kept apart from the pieces, so that a `%` in it means nothing.
    directory: PathBuf,
    pieces: Vec<Piece>,
}

impl OutPattern {
    /// The default name, in `folder`.
    pub fn in_folder(folder: &Path) -> Self {
        Self { directory: folder.into(), pieces: default_name() }
    }

    pub(super) fn parse(pattern: &OsStr, directory: &Path) -> Result<Self, &'static str> {
        let mut pieces = pieces(pattern.as_bytes()).filter(|p| !p.is_empty()).ok_or(ACCEPTED)?;
        let is_folder = literal(&pieces).is_some_and(|path| directory.join(path).is_dir());
        let has_slash = pattern.as_bytes().ends_with(b"/");
        if is_folder || has_slash {
            pieces.extend((!has_slash).then_some(Piece::Byte(b'/')));
            pieces.extend(default_name());
        }
        Ok(Self { directory: directory.into(), pieces })
    }

    pub fn expand(&self, facts: &NameFacts) -> PathBuf {
        let mut path = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Byte(byte) => path.push(*byte),
                Piece::Executable => path.extend(base_name(facts.executable)),
                Piece::Pid => path.extend(facts.pid.to_string().bytes()),
                Piece::HostName => path.extend(base_name(facts.host_name)),
                Piece::Number => path.extend(format!("{:04}", facts.number).bytes()),
                Piece::Time => path.extend(sortable_time(facts.unix_seconds).bytes()),
            }
        }
        // Going through the components drops each `./`.
        self.directory.join(OsString::from_vec(path)).components().collect()
    }

    pub fn has_pid(&self) -> bool {
        self.pieces.contains(&Piece::Pid)
    }

    pub fn has_number(&self) -> bool {
        self.pieces.contains(&Piece::Number)
    }

    /// Whether the user spelled out the whole file name, with no placeholder.
    pub fn is_literal(&self) -> bool {
        literal(&self.pieces).is_some()
    }
}

fn default_name() -> Vec<Piece> {
    let dash = Piece::Byte(b'-');
    let stem = [Piece::Executable, dash, Piece::Pid, dash, Piece::Number];
    stem.into_iter().chain(b".ljprof".map(Piece::Byte)).collect()
}

fn pieces(pattern: &[u8]) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut bytes = pattern.iter();
    while let Some(&byte) = bytes.next() {
        pieces.push(match byte {
            b'%' => match bytes.next()? {
                b'e' => Piece::Executable,
                b'p' => Piece::Pid,
                b'h' => Piece::HostName,
                b'n' => Piece::Number,
                b't' => Piece::Time,
                b'%' => Piece::Byte(b'%'),
                _ => return None,
            },
            _ => Piece::Byte(byte),
        });
    }
    Some(pieces)
}

fn literal(pieces: &[Piece]) -> Option<OsString> {
    let byte = |piece: &Piece| if let Piece::Byte(byte) = piece { Some(*byte) } else { None };
    pieces.iter().map(byte).collect::<Option<_>>().map(OsString::from_vec)
}

/// A placeholder must not lead out of the chosen folder.
fn base_name(name: &OsStr) -> &[u8] {
    Path::new(name).file_name().map_or(b"unknown", OsStrExt::as_bytes)
}

/// Such as `20240229T235959Z`.
fn sortable_time(unix_seconds: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(unix_seconds.min(LAST_UNIX_SECOND));
    humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pattern: &str) -> OutPattern {
        OutPattern::parse(pattern.as_ref(), Path::new("/srv/100%p")).unwrap()
    }

    fn expand(pattern: &str) -> OsString {
        let facts = NameFacts {
            executable: "/usr/bin/tarantool".as_ref(),
            pid: 42,
            host_name: "db1".as_ref(),
            number: 7,
            unix_seconds: 1_709_251_199,
        };
        parse(pattern).expand(&facts).into()
    }

    #[test]
    fn placeholders_expand() {
        assert_eq!(expand("/%h/%e.%p.%n.%t.%%"), "/db1/tarantool.42.0007.20240229T235959Z.%");
    }

    #[test]
    fn the_working_directory_is_taken_literally() {
        assert_eq!(expand("./out"), "/srv/100%p/out");
        assert!(parse("out").is_literal() && !parse("out").has_pid());
    }

    #[test]
    fn a_folder_gets_the_default_name() {
        assert_eq!(expand("/dev"), "/dev/tarantool-42-0007.ljprof");
        assert_eq!(expand("/new/%h/"), "/new/db1/tarantool-42-0007.ljprof");
        let folder = parse("/dev");
        assert!(folder.has_pid() && folder.has_number() && !folder.is_literal());
    }

    #[test]
    fn a_stray_percent_sign_is_refused() {
        for bad in ["", "a%", "a%x"] {
            assert_eq!(OutPattern::parse(bad.as_ref(), Path::new("/")), Err(ACCEPTED), "{bad}");
        }
    }
}

//! What the library tells `ljprof run` and `ljprof doctor` of the programs that it is in.
//!
//! Notes share the manifest with the paths of captures. Every entry ends with a NUL byte, and only
//! a path begins with a slash.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What a recording of waits says after an attach.
pub const EARLIER_WAITS: &str =
    "waits that began before ljprof came into the process are not recorded";

/// A reason for `Fact::Declined` begins with one of these when a sandbox is to blame.
pub const CODE_IS_SEALED: &str = "its code cannot be changed";
pub const POINTERS_ARE_UNTESTABLE: &str =
    "this kernel or sandbox gives no safe way to test a pointer";

/// It is this when the host is.
pub const IS_IN_OTHER_NAMESPACE: &str =
    "the host has loaded it with dlmopen, into a namespace that no preloaded library reaches";

/// A fact about an executable or a shared library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub file: PathBuf,
    pub fact: Fact,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    /// It is the program of a process that has the library.
    Started,
    /// Such a process has loaded it.
    Loaded,
    /// It shows the API of a Lua that is not LuaJIT.
    OtherLua,
    /// It shows LuaJIT's API, in this symbol table.
    Found { table: String },
    /// That table lacks a function that profiling needs.
    Lacks { symbol: String },
    /// Its LuaJIT cannot be hooked, or has failed the probe.
    Declined { reason: String },
    /// Its LuaJIT has passed the probe, which runs at the first VM.
    Checked { version: String, gc64: bool, jit: bool, lines_in_traces: bool },
}

impl Fact {
    /// The entry that states this of `file`: a kind, a text and the path, with tabs between them.
    pub fn entry(&self, file: &Path) -> Vec<u8> {
        let (kind, text) = match self {
            Self::Started => ("started", String::new()),
            Self::Loaded => ("loaded", String::new()),
            Self::OtherLua => ("other-lua", String::new()),
            Self::Found { table } => ("found", table.clone()),
            Self::Lacks { symbol } => ("lacks", symbol.clone()),
            Self::Declined { reason } => ("declined", reason.clone()),
            Self::Checked { version, gc64, jit, lines_in_traces } => {
                ("checked", format!("{gc64} {jit} {lines_in_traces} {version}"))
            }
        };
        let head = format!("{kind}\t{}\t", text.replace(char::is_control, " "));
        [head.as_bytes(), file.as_os_str().as_bytes(), b"\0"].concat()
    }
}

impl Note {
    /// Reads an entry, less its NUL byte.
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let mut fields = entry.splitn(3, |&byte| byte == b'\t');
        let (kind, text) = (fields.next()?, str::from_utf8(fields.next()?).ok()?);
        let fact = match kind {
            b"started" => Fact::Started,
            b"loaded" => Fact::Loaded,
            b"other-lua" => Fact::OtherLua,
            b"found" => Fact::Found { table: text.into() },
            b"lacks" => Fact::Lacks { symbol: text.into() },
            b"declined" => Fact::Declined { reason: text.into() },
            b"checked" => {
                let mut words = text.splitn(4, ' ');
                let mut flag = || words.next()?.parse().ok();
                let (gc64, jit, lines_in_traces) = (flag()?, flag()?, flag()?);
                Fact::Checked { version: words.next()?.into(), gc64, jit, lines_in_traces }
            }
            _ => return None,
        };
        Some(Self { file: OsStr::from_bytes(fields.next()?).into(), fact })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fact_comes_back_with_any_path() {
        let file = PathBuf::from(OsStr::from_bytes(b"/a\tb\n\xff"));
        let version = "LuaJIT 2.1".into();
        for fact in [
            Fact::Started,
            Fact::Loaded,
            Fact::OtherLua,
            Fact::Found { table: ".dynsym".into() },
            Fact::Lacks { symbol: "lua_close".into() },
            Fact::Declined { reason: "no room".into() },
            Fact::Checked { version, gc64: true, jit: true, lines_in_traces: false },
        ] {
            let note = Note::parse(fact.entry(&file).strip_suffix(b"\0").unwrap());
            assert_eq!(note, Some(Note { file: file.clone(), fact }));
        }
    }

    #[test]
    fn a_reason_cannot_break_its_entry_and_a_path_is_no_note() {
        let entry = Fact::Declined { reason: "a\tb\0c".into() }.entry("/x".as_ref());
        assert_eq!(entry, b"declined\ta b c\t/x\0");
        assert_eq!(Note::parse(b"/started\t\t/x"), None);
    }
}

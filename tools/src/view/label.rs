//! The text of a frame, the same in every output.

use cpp_demangle::{DemangleOptions, Symbol};
use ljprof_core::event::{BUILTIN_CHUNK_END, Function, Marker, Marks, Text};
use ljprof_core::jit::Lines;
use ljprof_core::objects;
use serde::Serialize;

use crate::text::{base_name, label_list, plain};

/// How much of a chunk's source stands in for a file name.
const SOURCE_CHARACTERS: usize = 60;

/// Every text in it is already `plain`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Label {
    #[serde(rename = "frame")]
    pub text: String,
    pub kind: Kind,
    pub name: Option<String>,
    /// A Lua function's chunk, or a native one's source file if it has a line, or else the base
    /// name of its object.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// A Lua function's [`Marks::ordinal`] and [`Marks::digest`].
    #[serde(skip)]
    pub ordinal: u32,
    #[serde(skip)]
    pub digest: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Lua,
    Builtin,
    Native,
    Trace,
    Marker,
    /// The root of the stacks that have one label.
    #[serde(rename = "label")]
    Group,
    /// A step on a path of references. Its name is the whole path, and its file the path before it.
    Holder,
}

impl Label {
    /// A Lua function shows `running_line` if given, where 0 is unknown, or else its defining line.
    pub fn new(function: &Function, running_line: Option<u32>) -> Self {
        let bare = |kind, text| Self {
            text,
            kind,
            name: None,
            file: None,
            line: None,
            ordinal: 0,
            digest: 0,
        };
        if let Function::Lua { chunk, .. } = function
            && let Some(name) = builtin_of(chunk)
        {
            return Self::new(&Function::Builtin { name: name.into(), number: 0 }, None);
        }
        match function {
            Function::Lua { name, chunk, line, marks } => {
                let Marks { ordinal, digest, shows_digest } = *marks;
                let (name, mut file) = ((!name.is_empty()).then(|| plain(name)), chunk_file(chunk));
                if shows_digest {
                    file += &digest_text(digest);
                }
                let line = running_line.map_or(Some(*line), |line| (line != 0).then_some(line));
                let text = format!(
                    "{} ({file}:{})",
                    numbered(name.as_deref(), ordinal),
                    line.map_or("?".into(), |line| line.to_string()),
                );
                Self { text, kind: Kind::Lua, name, file: Some(file), line, ordinal, digest }
            }
            Function::Builtin { name, number } if name.is_empty() => {
                bare(Kind::Builtin, format!("builtin#{number} [builtin]"))
            }
            Function::Builtin { name, .. } => {
                let name = plain(name);
                let text = format!("{name} [builtin]");
                Self { name: Some(name), ..bare(Kind::Builtin, text) }
            }
            Function::Native { name, object, offset, lua_name } => {
                let symbol = (!name.is_empty()).then(|| demangled(name));
                let name = symbol.or_else(|| (!lua_name.is_empty()).then(|| plain(lua_name)));
                let file = plain(base_name(&object.path));
                let text = match &name {
                    Some(name) => format!("{name} [{file}]"),
                    None => format!("{file}+{offset:#x}"),
                };
                Self { name, file: Some(file), ..bare(Kind::Native, text) }
            }
            Function::Trace { number, lines: Lines::Known, .. } => {
                bare(Kind::Trace, format!("[trace {number}]"))
            }
            Function::Trace { number, chunk, start_line, lines, .. } => {
                let file = chunk_file(chunk);
                let text = format!("[trace {number} from {file}:{start_line}, {}]", lines.text());
                Self { file: Some(file), line: Some(*start_line), ..bare(Kind::Trace, text) }
            }
            Function::Marker(marker) => bare(Kind::Marker, marker.text().into()),
            Function::Holder { step, within } => Self {
                name: Some(plain(&objects::join(within, step))),
                file: (!within.is_empty()).then(|| plain(within)),
                ..bare(Kind::Holder, plain(step))
            },
            Function::Labels(labels) => bare(Kind::Group, label_list(&**labels)),
            Function::Group(label) => bare(Kind::Group, label_list([label])),
        }
    }

    /// A native function, or the one that it has `inlined`, at a path and line of its source.
    pub fn in_source(
        native: &Function,
        inlined: Option<&[u8]>,
        place: Option<&(Text, u32)>,
    ) -> Self {
        let mut label = Self::new(native, None);
        let object = label.file.clone().unwrap_or_default();
        if let Some(name) = inlined {
            label.name = Some(if name.is_empty() { "<inlined>".into() } else { demangled(name) });
        }
        let mut at = String::new();
        if let Some((path, line)) = place {
            at = format!(" ({}:{line})", plain(base_name(path)));
            (label.file, label.line) = (Some(plain(path)), Some(*line));
        }
        label.text = format!("{}{at} [{object}]", label.name.as_ref().unwrap_or(&label.text));
        label
    }

    /// Whether it is a trace whose time is known to belong to the frame before it.
    pub fn runs_its_caller(&self) -> bool {
        self.kind == Kind::Trace && self.file.is_none()
    }

    pub fn is(&self, marker: Marker) -> bool {
        self.kind == Kind::Marker && self.text == marker.text()
    }
}

/// `f`, or `f#2` for the second `f` of one line or of a stripped chunk.
pub fn numbered(name: Option<&str>, ordinal: u32) -> String {
    let name = name.unwrap_or("<anonymous>");
    if ordinal == 0 { name.into() } else { format!("{name}#{ordinal}") }
}

/// What follows the name of a chunk that has to be told from another.
pub fn digest_text(digest: u32) -> String {
    format!("#{digest:08x}")
}

fn builtin_of(chunk: &[u8]) -> Option<&[u8]> {
    chunk.strip_prefix(b"=")?.strip_suffix(BUILTIN_CHUNK_END.as_bytes())
}

pub(super) fn chunk_file(chunk: &[u8]) -> String {
    if let [b'@' | b'=', name @ ..] = chunk {
        return plain(name);
    }
    let source = chunk.trim_ascii();
    let mut character_starts = (0..source.len()).filter(|&at| source[at] & 0xc0 != 0x80);
    let shown = &source[..character_starts.nth(SOURCE_CHARACTERS).unwrap_or(source.len())];
    let shown = shown.split(|byte| b"\r\n".contains(byte)).next().unwrap_or(shown);
    format!("[string \"{}{}\"]", plain(shown), if shown.len() < source.len() { "..." } else { "" })
}

/// Without parameters or hashes, which make a name long and say little in a profile.
fn demangled(symbol: &[u8]) -> String {
    let rust = || {
        let name = rustc_demangle::try_demangle(str::from_utf8(symbol).ok()?).ok()?;
        Some(format!("{name:#}"))
    };
    let cpp = || {
        let options = DemangleOptions::new().no_params().no_return_type();
        Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
    };
    // Without this test, a C function named `f` would be read as the type `float`.
    let is_mangled = symbol.starts_with(b"_Z") || symbol.starts_with(b"_R");
    let name = is_mangled.then(|| rust().or_else(cpp)).flatten();
    plain(name.as_ref().map_or(symbol, String::as_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_named_as_lua_names_them() {
        assert_eq!(chunk_file(b"@lib/a.lua"), "lib/a.lua");
        assert_eq!(chunk_file(b"=(command line)"), "(command line)");
        assert_eq!(chunk_file(b"return 1"), r#"[string "return 1"]"#);
        assert_eq!(chunk_file(b"\n  local a\nreturn a"), r#"[string "local a..."]"#);
        let shortened = format!("[string \"{}...\"]", "я".repeat(SOURCE_CHARACTERS));
        assert_eq!(chunk_file("я".repeat(200).as_bytes()), shortened);
    }

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangled(b"_ZN5memtx4Tree6insertEPKci"), "memtx::Tree::insert");
        assert_eq!(demangled(b"_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangled(b"f"), "f");
        assert_eq!(demangled(b"_Z!\n"), r"_Z!\n");
    }
}

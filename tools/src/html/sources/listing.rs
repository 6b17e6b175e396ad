//! A text as the page shows it, and whether it can be what a capture ran.

use std::collections::BTreeSet;

use ljprof_core::event::Text;
use memchr::memmem;

/// What a capture tells of one chunk.
pub struct Chunk {
    /// `@path`, `=label`, or the source itself.
    pub(super) id: Text,
    pub(super) name: String,
    /// The lines at which its functions are defined.
    pub definitions: BTreeSet<u32>,
    /// The highest line seen running.
    pub last_line: u32,
}

impl Chunk {
    pub fn new(id: Text, name: String) -> Self {
        Self { id, name, definitions: BTreeSet::new(), last_line: 0 }
    }

    /// Whether each function is where the capture has it. One of `openers` begins a function.
    pub(super) fn fits(&self, text: &[u8], openers: &[&str]) -> bool {
        let lines: Vec<_> = lines_of(text).collect();
        // LuaJIT takes the line of the parenthesis for a function that has no statement.
        let starts = |text: &&[u8]| {
            openers.iter().any(|opener| memmem::find(text, opener.as_bytes()).is_some())
                || text.trim_ascii().starts_with(b"(")
        };
        let defines = |&line: &u32| line == 0 || lines.get(line as usize - 1).is_some_and(starts);
        self.last_line as usize <= lines.len() && self.definitions.iter().all(defines)
    }
}

/// Of a `normalized` text.
pub fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

/// With no byte order mark, no blank end, and `\n` wherever Lua ends a line: at `\n` or `\r`, or at
/// the two together in either order.
pub fn normalized(text: &[u8]) -> Vec<u8> {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_end();
    let mut plain = Vec::with_capacity(rest.len());
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [b'\r', rest @ ..] => {
                (b'\n', rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return plain,
        };
        plain.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_end_where_lua_ends_them() {
        assert_eq!(normalized(b"a\r\nb\n\rc\rd\n\ne\n"), b"a\nb\nc\nd\n\ne");
    }
}

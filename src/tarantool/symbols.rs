//! The symbol table, and the text of a location.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io::Read;

use rustc_hash::FxHashMap;

use super::bytes::ByteReader;
use super::wire::{END, SYMBOLS_HEADER, SymbolKind};
use crate::event::Text;
use crate::source::ReadError;

/// Gzip lets a small file hold far more, and most of it would be kept.
const MOST_ENTRIES: u64 = 1 << 24;
const MOST_BYTES: u64 = 1 << 30;

/// A trace if it has a trace's number, or else code at an address. All zeros is INTERNAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub address: u64,
    pub line: u64,
    pub trace: u64,
}

impl Location {
    pub fn at(address: u64, line: u64) -> Self {
        Self { address, line, trace: 0 }
    }

    pub fn of_trace(trace: u64) -> Self {
        Self { trace, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LuaSymbol {
    pub chunk: Text,
    /// `u64::MAX` for a builtin written in Lua.
    pub first_line: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Symbols {
    /// By address.
    pub lua: FxHashMap<u64, LuaSymbol>,
    pub native: BTreeMap<u64, Text>,
    /// Where each trace starts, by number.
    pub traces: FxHashMap<u64, Location>,
    aliases: Vec<Text>,
    alias_numbers: FxHashMap<Text, usize>,
    entries_read: u64,
    bytes_read: u64,
}

impl Symbols {
    /// Reads the table that starts a file. The stream after it can add more.
    pub fn parse(reader: &mut ByteReader<impl Read>) -> Result<Self, ReadError> {
        if reader.is_at_end()? {
            return Err(ReadError::Empty);
        }
        if !reader.is_at(SYMBOLS_HEADER)? {
            return Err(ReadError::Foreign);
        }
        let version = reader.header(SYMBOLS_HEADER, "symbol table", &[1, 3])?;
        let mut symbols = Self::default();
        loop {
            let kind = match (reader.begin_record()?, version) {
                (END.., _) => return Ok(symbols),
                (0, _) => SymbolKind::Lua,
                (1, 3) => SymbolKind::Native,
                (2, 3) => SymbolKind::Trace,
                _ => return Err(reader.damaged("a symbol is of no known kind")),
            };
            symbols.read_entry(reader, kind)?;
        }
    }

    pub fn define_lua(&mut self, address: u64, symbol: LuaSymbol) {
        self.add_alias(&symbol.chunk);
        self.lua.insert(address, symbol);
    }

    /// Gives a chunk name that has a newline the next alias, unless it has one.
    pub fn add_alias(&mut self, chunk: &Text) {
        if chunk.contains(&b'\n') && !self.alias_numbers.contains_key(chunk) {
            self.aliases.push(chunk.clone());
            self.alias_numbers.insert(chunk.clone(), self.aliases.len());
        }
    }

    /// Each alias and the chunk name that it stands for, in order of number.
    pub fn aliases(&self) -> impl Iterator<Item = (String, &Text)> {
        (1..).map(alias).zip(&self.aliases)
    }

    /// The nearest C symbol at or below `address`.
    pub fn native_at(&self, address: u64) -> Option<(u64, &Text)> {
        self.native.range(..=address).next_back().map(|(&start, name)| (start, name))
    }

    /// The text of a location, with the file's bytes as they are.
    pub fn describe(&self, location: Location) -> Vec<u8> {
        let Location { address, line, trace } = location;
        if trace != 0 {
            let start = self.traces.get(&trace);
            let start = start.map(|start| self.describe(Location { trace: 0, ..*start }));
            describe_trace(trace, start)
        } else if address == 0 {
            b"INTERNAL".into()
        } else if let Some(symbol) = self.lua.get(&address) {
            self.describe_line(&symbol.chunk, line)
        } else {
            self.describe_native(address)
        }
    }

    pub(super) fn describe_line(&self, chunk: &Text, line: u64) -> Vec<u8> {
        let alias = self.alias_numbers.get(chunk).map(|&number| alias(number));
        [alias.as_ref().map_or(&chunk[..], String::as_bytes), format!(":{line}").as_bytes()]
            .concat()
    }

    pub(super) fn describe_native(&self, address: u64) -> Vec<u8> {
        let symbol = self.native_at(address);
        symbol.map_or_else(|| describe_c(address, b""), |(start, name)| describe_c(start, name))
    }

    #[cold]
    pub(super) fn read_entry(
        &mut self,
        reader: &mut ByteReader<impl Read>,
        kind: SymbolKind,
    ) -> Result<(), ReadError> {
        if self.entries_read == MOST_ENTRIES || self.bytes_read > MOST_BYTES {
            return Err(ReadError::TooLarge("16,777,216 symbols, or of 1 GiB of them"));
        }
        let start = reader.offset();
        let key = reader.number()?;
        match kind {
            SymbolKind::Lua => {
                let (chunk, first_line) = (reader.text()?.into(), reader.number()?);
                self.define_lua(key, LuaSymbol { chunk, first_line });
            }
            SymbolKind::Native => {
                self.native.insert(key, reader.text()?.into());
            }
            SymbolKind::Trace => {
                self.traces.insert(key, Location::at(reader.number()?, reader.number()?));
            }
        }
        self.entries_read += 1;
        self.bytes_read += reader.offset() - start;
        Ok(())
    }
}

fn alias(number: usize) -> String {
    format!("function_alias_{number}")
}

pub(super) fn describe_c(address: u64, name: &[u8]) -> Vec<u8> {
    match name {
        [] => format!("CFUNC {address:#x}").into(),
        _ => [name, format!(":{address:#x}").as_bytes()].concat(),
    }
}

pub(super) fn describe_trace(number: u64, start: Option<Vec<u8>>) -> Vec<u8> {
    let start = start.map(|start| [&b" started at "[..], &start].concat());
    [format!("TRACE [{number}]").into(), start.unwrap_or_default()].concat()
}

/// Remembers what was worked out from the symbols, until a new one may have changed it.
pub(super) struct Resolved<K, V> {
    answers: FxHashMap<K, V>,
    entries_read: u64,
}

impl<K, V> Default for Resolved<K, V> {
    fn default() -> Self {
        Self { answers: FxHashMap::default(), entries_read: 0 }
    }
}

impl<K: Hash + Eq + Clone, V: Copy> Resolved<K, V> {
    #[inline]
    pub fn get(&mut self, symbols: &Symbols, key: &K, resolve: impl FnOnce() -> V) -> V {
        if self.entries_read != symbols.entries_read {
            // Clearing would cost the table's largest size, at every symbol.
            *self = Self { answers: FxHashMap::default(), entries_read: symbols.entries_read };
        }
        match self.answers.get(key) {
            Some(&answer) => answer,
            None => *self.answers.entry(key.clone()).or_insert(resolve()),
        }
    }
}

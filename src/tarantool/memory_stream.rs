//! The records of a memprof stream, one at a time.

use std::io::Read;

use super::bytes::ByteReader;
use super::symbols::{Location, Symbols};
use super::wire::{END, MEMORY_HEADER, SymbolKind, memory};
use crate::event::Block;
use crate::format::limits::BLOCK_BYTES;
use crate::source::ReadError;

pub struct Record {
    pub location: Location,
    /// A Lua function that has no symbol is still known to be one.
    pub is_lua: bool,
    pub change: Change,
}

pub enum Change {
    Alloc(Block),
    Free(Block),
    Realloc { old: Block, new: Block },
}

#[derive(Clone, Copy)]
pub struct MemoryStream {
    version: u8,
}

impl MemoryStream {
    pub fn open(reader: &mut ByteReader<impl Read>) -> Result<Self, ReadError> {
        Ok(Self { version: reader.header(MEMORY_HEADER, "memory stream", &[1, 3])? })
    }

    /// `None` at the stream's end. New symbols on the way go to `symbols`.
    #[inline(always)]
    pub fn next(
        self,
        reader: &mut ByteReader<impl Read>,
        symbols: &mut Symbols,
    ) -> Result<Option<Record>, ReadError> {
        const UNKNOWN: &str = "a memory event is of no known kind";
        loop {
            let byte = reader.begin_record()?;
            if byte >= END {
                return reader.end_stream().map(|()| None);
            }
            let (kind, source) = (byte & 3, byte & !3);
            if kind == memory::SYMBOL {
                let kind = SymbolKind::of_event(memory::SYMBOLS, byte).filter(|_| self.version > 1);
                let kind = kind.ok_or_else(|| reader.damaged(UNKNOWN))?;
                symbols.read_entry(reader, kind)?;
                continue;
            }
            let location = match source {
                memory::INTERNAL => Location::default(),
                memory::LUA => Location::at(reader.number()?, reader.number()?),
                memory::NATIVE => Location::at(reader.number()?, 0),
                memory::TRACE if self.version > 1 => Location::of_trace(reader.number()?),
                _ => return Err(reader.damaged(UNKNOWN)),
            };
            let block = read_block(reader)?;
            let change = match kind {
                memory::ALLOC => Change::Alloc(block),
                memory::FREE => Change::Free(block),
                _ => Change::Realloc { old: block, new: read_block(reader)? },
            };
            return Ok(Some(Record { location, is_lua: source == memory::LUA, change }));
        }
    }
}

#[inline(always)]
fn read_block(reader: &mut ByteReader<impl Read>) -> Result<Block, ReadError> {
    let block = Block { address: reader.number()?, size: reader.number()? };
    if block.size > BLOCK_BYTES {
        return Err(reader.damaged("a block is larger than any address space"));
    }
    Ok(block)
}

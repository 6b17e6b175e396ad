//! Streams a capture from any input, holding one chunk at a time. Offline.

use std::io::{ErrorKind, Read};

use super::chunk::{self, Header};
use super::decoder::Decoder;
use super::wire::Damage;
use super::{MAGIC, VERSION, meta};
use crate::event::{Event, Meta};
use crate::source::{ReadError, Source};

/// It can be read again after its end, or after a cut, and then goes on with what has been added.
pub struct CaptureReader<R> {
    input: R,
    version: u32,
    offset: u64,
    chunk_offset: u64,
    /// As much of the current chunk as has been read.
    header: Vec<u8>,
    stored: Vec<u8>,
    /// The contents of the current chunk.
    plain: Vec<u8>,
    meta: Meta,
    decoder: Decoder,
}

impl<R: Read> CaptureReader<R> {
    /// Reads as far as the recording's `Meta`.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let mut reader = Self {
            input,
            version: 0,
            offset: 0,
            chunk_offset: 0,
            header: Vec::new(),
            stored: Vec::new(),
            plain: Vec::new(),
            meta: Meta::default(),
            decoder: Decoder::default(),
        };
        reader.check_file_header()?;
        let header = reader.next_chunk()?.ok_or_else(|| reader.cut())?;
        if header.kind != chunk::META {
            return Err(reader.damaged("the first chunk does not describe a recording"));
        }
        reader.meta = header
            .unpack(&reader.stored, &mut reader.plain)
            .and_then(|()| meta::decode(&reader.plain))
            .map_err(|cause| reader.damaged(cause))?;
        Ok(reader)
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    fn check_file_header(&mut self) -> Result<(), ReadError> {
        self.read_up_to(MAGIC.len())?;
        if self.stored.is_empty() {
            return Err(ReadError::Empty);
        }
        if !MAGIC.starts_with(&self.stored) {
            return Err(ReadError::Foreign);
        }
        self.read_up_to(size_of::<u32>())?;
        self.version = u32::from_le_bytes(self.stored[..].try_into().map_err(|_| self.cut())?);
        match self.version {
            0 => Err(self.damaged("there is no format version 0")),
            1..=VERSION => Ok(()),
            found => Err(ReadError::Newer { found, known: VERSION }),
        }
    }

    /// Leaves the chunk's verified body in `stored`.
    fn next_chunk(&mut self) -> Result<Option<Header>, ReadError> {
        if self.header.is_empty() {
            self.chunk_offset = self.offset;
            self.stored.clear();
        }
        self.offset += fill(&mut self.input, &mut self.header, chunk::HEADER_BYTES)?;
        if self.header.is_empty() {
            return Ok(None);
        }
        let bytes = self.header[..].try_into().map_err(|_| self.cut())?;
        let header = Header::parse(bytes).map_err(|cause| self.damaged(cause))?;
        self.offset += fill(&mut self.input, &mut self.stored, header.stored_bytes)?;
        if self.stored.len() < header.stored_bytes {
            return Err(self.cut());
        }
        header.verify(&self.stored).map_err(|cause| self.damaged(cause))?;
        self.header.clear();
        Ok(Some(header))
    }

    fn read_up_to(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.stored.clear();
        self.offset += fill(&mut self.input, &mut self.stored, bytes)?;
        Ok(())
    }

    fn cut(&self) -> ReadError {
        ReadError::Cut { offset: self.offset }
    }

    fn damaged(&self, cause: Damage) -> ReadError {
        if cause == chunk::OUT_OF_MEMORY {
            return ReadError::Io(ErrorKind::OutOfMemory.into());
        }
        ReadError::Damaged { offset: self.chunk_offset, cause }
    }
}

/// Makes `bytes` as long as `length`, if there is so much. Gives how many it has added.
fn fill(input: impl Read, bytes: &mut Vec<u8>, length: usize) -> std::io::Result<u64> {
    Ok(input.take((length - bytes.len()) as u64).read_to_end(bytes)? as u64)
}

impl<R: Read> Source for CaptureReader<R> {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<(), ReadError> {
        let before = events.len();
        while events.len() == before {
            let step = if self.decoder.chunk_is_done() {
                match self.next_chunk()? {
                    None => break,
                    Some(header) if header.kind == chunk::EVENTS => header
                        .unpack(&self.stored, &mut self.plain)
                        .and_then(|()| self.decoder.begin_chunk(&self.plain)),
                    // A kind from a later release.
                    Some(_) => continue,
                }
            } else {
                self.decoder.decode(&self.plain, events)
            };
            step.map_err(|cause| self.damaged(cause))?;
        }
        Ok(())
    }
}

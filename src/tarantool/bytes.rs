//! The numbers, strings and headers of Tarantool's files, read through a buffer of fixed size.

use std::io::{ErrorKind, Read};

use super::wire::{CPU_HEADER, Header, MEMORY_HEADER};
use crate::source::ReadError;

const BUFFER_BYTES: usize = 128 << 10;

/// A chunk's name can be its whole source.
const TEXT_BYTES: u64 = 64 << 20;

pub struct ByteReader<R> {
    input: R,
    buffer: Vec<u8>,
    position: usize,
    /// Where the buffer starts in the file.
    buffer_offset: u64,
    /// Where the record being read starts in the file.
    record_offset: u64,
}

impl<R: Read> ByteReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), position: 0, buffer_offset: 0, record_offset: 0 }
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.buffer_offset + self.position as u64
    }

    pub fn is_at_end(&mut self) -> Result<bool, ReadError> {
        Ok(self.peek(1)?.is_empty())
    }

    #[inline]
    pub fn octet(&mut self) -> Result<u8, ReadError> {
        let octet = match self.buffer.get(self.position) {
            Some(&octet) => octet,
            None => self.peek(1)?.first().copied().ok_or_else(|| self.cut())?,
        };
        self.position += 1;
        Ok(octet)
    }

    /// Takes memory only for bytes that the file really has.
    pub fn octets(&mut self, count: usize) -> Result<Vec<u8>, ReadError> {
        let mut octets = Vec::new();
        while octets.len() < count {
            let piece = self.peek((count - octets.len()).min(BUFFER_BYTES))?;
            if piece.is_empty() {
                return Err(self.cut());
            }
            octets.extend_from_slice(piece);
            self.position += piece.len();
        }
        Ok(octets)
    }

    /// A ULEB128 number.
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, ReadError> {
        const LINKS: u64 = 0x8080_8080_8080_8080;
        let Some(&bytes) = self.buffer[self.position..].first_chunk() else {
            return self.number_by_octets();
        };
        let word = u64::from_le_bytes(bytes);
        let stops = !word & LINKS;
        if stops == 0 {
            return self.number_by_octets();
        }
        // Lengths vary at random, so close the gaps between the 7-bit groups with no branch.
        self.position += stops.trailing_zeros() as usize / 8 + 1;
        let word = word & (stops ^ (stops - 1)) & !LINKS;
        let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
        let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
        Ok(word & 0x0fff_ffff | (word >> 32) << 28)
    }

    /// A length, and that many bytes.
    pub fn text(&mut self) -> Result<Vec<u8>, ReadError> {
        match self.number()? {
            length @ ..=TEXT_BYTES => self.octets(length as usize),
            _ => Err(self.damaged("a name is longer than 64 MiB")),
        }
    }

    /// The first byte of a record. Damage is reported from here on.
    #[inline]
    pub(super) fn begin_record(&mut self) -> Result<u8, ReadError> {
        self.record_offset = self.offset();
        self.octet()
    }

    /// Whether the next bytes have the letters of `header`, as far as there are any.
    pub(super) fn is_at(&mut self, header: Header) -> Result<bool, ReadError> {
        Ok(header.starts_with(self.peek(3)?))
    }

    /// Gives the version, which is one of `versions`.
    pub(super) fn header(
        &mut self,
        header: Header,
        part: &'static str,
        versions: &[u8],
    ) -> Result<u8, ReadError> {
        self.record_offset = self.offset();
        if !self.is_at(header)? {
            return Err(if self.is_at(MEMORY_HEADER)? {
                ReadError::OtherStream { holds: "memory events", command: "memprof" }
            } else if self.is_at(CPU_HEADER)? {
                ReadError::OtherStream { holds: "CPU samples", command: "sysprof" }
            } else {
                self.damaged("no stream follows the symbol table")
            });
        }
        match (self.octets(header.len())?[3], header[3]) {
            (found, _) if versions.contains(&found) => Ok(found),
            (found, known) if found > known => {
                Err(ReadError::NewerTarantool { part, found, known })
            }
            (found, _) => Err(ReadError::OlderTarantool { part, found }),
        }
    }

    /// The format has no checksums, so damage can pass for the end of a stream.
    pub(super) fn end_stream(&mut self) -> Result<(), ReadError> {
        self.record_offset = self.offset();
        if self.is_at_end()? { Ok(()) } else { Err(self.damaged("bytes follow the stream's end")) }
    }

    pub(super) fn damaged(&self, cause: &'static str) -> ReadError {
        ReadError::Damaged { offset: self.record_offset, cause }
    }

    fn cut(&self) -> ReadError {
        ReadError::Cut { offset: self.buffer_offset + self.buffer.len() as u64 }
    }

    #[cold]
    fn number_by_octets(&mut self) -> Result<u64, ReadError> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let octet = self.octet()?;
            if shift == 63 && octet > 1 {
                break;
            }
            number |= u64::from(octet & 0x7f) << shift;
            if octet < 0x80 {
                return Ok(number);
            }
        }
        Err(self.damaged("a number has more than 64 bits"))
    }

    /// The next `count` bytes, or fewer at the end of the file.
    #[inline(never)]
    fn peek(&mut self, count: usize) -> Result<&[u8], ReadError> {
        while self.buffer.len() - self.position < count {
            let kept = self.buffer.len() - self.position;
            self.buffer.copy_within(self.position.., 0);
            (self.buffer_offset, self.position) = (self.offset(), 0);
            self.buffer.resize(BUFFER_BYTES, 0);
            let outcome = self.input.read(&mut self.buffer[kept..]);
            self.buffer.truncate(kept + outcome.as_ref().unwrap_or(&0));
            match outcome {
                Ok(0) => break,
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
        }
        let rest = &self.buffer[self.position..];
        Ok(&rest[..count.min(rest.len())])
    }
}

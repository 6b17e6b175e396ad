//! A chunk's frame: its header, checksums and compression.
//!
//! ```text
//! kind: u16 | codec: u16 | stored length: u32 | plain length: u32 | body CRC: u32 | header CRC: u32
//! ```
//!
//! The header has a checksum of its own, so that a damaged length is not taken for a cut.

use std::io::Cursor;

use zstd_safe::CCtx;

use super::limits;
use super::wire::Damage;

pub const HEADER_BYTES: usize = 20;

pub const META: u16 = 1;
pub const EVENTS: u16 = 2;

const STORED: u16 = 0;
const ZSTD: u16 = 1;
const ZSTD_LEVEL: i32 = 1;
/// `ZSTD_error_memory_allocation`, as a call returns it.
const ZSTD_OUT_OF_MEMORY: usize = 64usize.wrapping_neg();

/// The one failure to unpack that is not the file's fault.
pub const OUT_OF_MEMORY: Damage = "out of memory";

/// Appends a chunk made of `parts`, each compressed apart so that it gets its own statistics.
/// With no compressor, or one that has run out of memory, they are stored as they are.
pub fn write(out: &mut Vec<u8>, kind: u16, parts: &[&[u8]], compressor: Option<&mut CCtx>) {
    let header_start = out.len();
    let body_start = header_start + HEADER_BYTES;
    out.resize(body_start, 0);
    let compressed = compressor
        .is_some_and(|compressor| parts.iter().all(|part| compress(compressor, part, out)));
    if !compressed {
        out.truncate(body_start);
        parts.iter().for_each(|part| out.extend_from_slice(part));
    }

    let (header, body) = out[header_start..].split_at_mut(HEADER_BYTES);
    let codec = if compressed { ZSTD } else { STORED };
    let plain_bytes: usize = parts.iter().map(|part| part.len()).sum();
    header[0..2].copy_from_slice(&kind.to_le_bytes());
    header[2..4].copy_from_slice(&codec.to_le_bytes());
    header[4..8].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[8..12].copy_from_slice(&(plain_bytes as u32).to_le_bytes());
    header[12..16].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    let checksum = crc32fast::hash(&header[..16]);
    header[16..].copy_from_slice(&checksum.to_le_bytes());
}

fn compress(compressor: &mut CCtx, part: &[u8], out: &mut Vec<u8>) -> bool {
    if part.is_empty() {
        return true;
    }
    out.reserve(zstd_safe::compress_bound(part.len()));
    let end = out.len() as u64;
    let mut tail = Cursor::new(out);
    tail.set_position(end);
    compressor.compress(&mut tail, part, ZSTD_LEVEL).is_ok()
}

pub struct Header {
    pub kind: u16,
    pub stored_bytes: usize,
    codec: u16,
    plain_bytes: usize,
    body_checksum: u32,
}

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Result<Self, Damage> {
        let half = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let word = |at: usize| u32::from(half(at)) | u32::from(half(at + 2)) << 16;
        if word(16) != crc32fast::hash(&bytes[..16]) {
            return Err("a chunk's header fails its checksum");
        }
        let (stored_bytes, plain_bytes) = (word(4) as usize, word(8) as usize);
        if stored_bytes.max(plain_bytes) > limits::CHUNK_BYTES {
            return Err("a chunk is larger than the limit of 64 MiB");
        }
        Ok(Self {
            kind: half(0),
            codec: half(2),
            stored_bytes,
            plain_bytes,
            body_checksum: word(12),
        })
    }

    pub fn verify(&self, stored: &[u8]) -> Result<(), Damage> {
        if crc32fast::hash(stored) != self.body_checksum {
            return Err("a chunk fails its checksum");
        }
        Ok(())
    }

    /// Replaces `plain` with the chunk's contents.
    pub fn unpack(&self, stored: &[u8], plain: &mut Vec<u8>) -> Result<(), Damage> {
        plain.clear();
        plain.reserve_exact(self.plain_bytes);
        match self.codec {
            STORED => plain.extend_from_slice(stored),
            ZSTD => {
                zstd_safe::decompress(plain, stored).map_err(|code| match code {
                    ZSTD_OUT_OF_MEMORY => OUT_OF_MEMORY,
                    _ => "a chunk does not decompress",
                })?;
            }
            _ => return Err("a chunk has an unknown compression"),
        }
        if plain.len() != self.plain_bytes {
            return Err("a chunk is not as long as its header says");
        }
        Ok(())
    }
}

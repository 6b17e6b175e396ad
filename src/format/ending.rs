//! When a capture ends, from its last bytes alone. Offline.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::chunk::{self, HEADER_BYTES, Header};
use super::decoder::Decoder;

/// Most chunks are small, and the last one is sought in ever longer ends of the file.
const SEARCH_BYTES: [u64; 4] = [2 << 10, 32 << 10, 1 << 20, 16 << 20];

const KIND: [u8; 2] = chunk::EVENTS.to_le_bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Since the file's start. Clocks step back a little, so an incomplete file can have a later one.
    pub nanos: u64,
    pub is_complete: bool,
}

impl Ending {
    /// `None` if no clock is found near its end.
    pub fn of(file: &File, length: u64) -> Option<Self> {
        SEARCH_BYTES.into_iter().find_map(|most| {
            let mut end = vec![0; most.min(length) as usize];
            let start = length - end.len() as u64;
            file.read_exact_at(&mut end, start).ok()?;
            let mut chunks =
                memchr::memmem::rfind_iter(&end, &KIND).filter_map(|start| skim(&end[start..]));
            let (nanos, is_complete) = chunks.next()?;
            Some(Self { nanos: nanos.or_else(|| chunks.find_map(|it| it.0))?, is_complete })
        })
    }
}

/// Two checksums tell a chunk from bytes that only begin like one.
fn skim(bytes: &[u8]) -> Option<(Option<u64>, bool)> {
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    let header = Header::parse(header).ok()?;
    let (body, mut plain, mut decoder) =
        (rest.get(..header.stored_bytes)?, Vec::new(), Decoder::default());
    header.verify(body).and_then(|()| header.unpack(body, &mut plain)).ok()?;
    decoder.begin_chunk(&plain).and_then(|()| decoder.skim(&plain)).ok()
}

//! Another process's memory, copied a block at a time as it is first read.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::SystemTime;

use ljprof_core::event::VmId;
use ljprof_core::luajit::Memory;
use ljprof_core::luajit::census::{self, Image, Place};
use rustc_hash::FxHashMap;

const PAGE: usize = 4096;
const BLOCK: usize = 16 * PAGE;

struct Block {
    bytes: Box<[u8]>,
    /// A bit for each page.
    readable: u16,
}

pub struct Copied<'a, M> {
    source: &'a M,
    blocks: RefCell<FxHashMap<u64, Block>>,
    /// Once the process runs again, only what has been copied can be read.
    pub is_sealed: Cell<bool>,
}

impl<'a, M: Memory> Copied<'a, M> {
    pub fn new(source: &'a M) -> Self {
        Self { source, blocks: RefCell::default(), is_sealed: false.into() }
    }

    /// Copies all of these anew. That is quick for a block that has been copied before.
    pub fn refresh(&mut self, regions: &[Range<u64>]) {
        let mut stale = self.blocks.take();
        let numbers = |it: &Range<u64>| it.start / BLOCK as u64..it.end.div_ceil(BLOCK as u64);
        for number in regions.iter().flat_map(numbers) {
            let room = stale.remove(&number).map(|it| it.bytes).filter(|it| !it.is_empty());
            self.blocks.borrow_mut().entry(number).or_insert_with(|| self.copy(number, room));
        }
    }

    #[cold]
    fn copy(&self, number: u64, room: Option<Box<[u8]>>) -> Block {
        let (start, mut bytes) =
            (number * BLOCK as u64, room.unwrap_or_else(|| vec![0; BLOCK].into()));
        let readable = match self.source.read(start, &mut bytes) {
            Some(()) => u16::MAX,
            None => (bytes.chunks_mut(PAGE).enumerate())
                .filter_map(|(page, bytes)| {
                    self.source.read(start + (page * PAGE) as u64, bytes).map(|()| 1 << page)
                })
                .sum(),
        };
        Block { bytes: if readable == 0 { Box::default() } else { bytes }, readable }
    }

    #[inline(always)]
    fn with_page<T>(&self, address: u64, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let (mut blocks, number, offset) =
            (self.blocks.borrow_mut(), address / BLOCK as u64, address as usize % BLOCK);
        let block = match blocks.get(&number) {
            Some(block) => block,
            None if self.is_sealed.get() => return None,
            None => blocks.entry(number).or_insert(self.copy(number, None)),
        };
        (block.readable >> (offset / PAGE) & 1 != 0)
            .then(|| read(&block.bytes[offset..(offset / PAGE + 1) * PAGE]))
    }
}

impl<M: Memory> Memory for Copied<'_, M> {
    #[inline(always)]
    fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        if address as usize % PAGE + into.len() <= PAGE {
            return self.with_page(address, |rest| into.copy_from_slice(&rest[..into.len()]));
        }
        while !into.is_empty() {
            let piece = into.split_off_mut(..into.len().min(PAGE - address as usize % PAGE))?;
            self.with_page(address, |rest| piece.copy_from_slice(&rest[..piece.len()]))?;
            address = address.checked_add(piece.len() as u64)?;
        }
        Some(())
    }
}

impl<M: Memory> Image for Copied<'_, M> {
    #[inline]
    fn keep(&self, address: u64, length: u64) {
        let later = (address / BLOCK as u64 + 1..(address + length).div_ceil(BLOCK as u64))
            .map(|it| it * BLOCK as u64);
        let _ = [address].into_iter().chain(later).try_for_each(|at| self.with_page(at, |_| ()));
    }
}

/// Numbered in order of address.
pub fn find_vms(
    memory: &impl Memory,
    regions: impl Iterator<Item = Range<u64>>,
) -> Vec<(VmId, Place)> {
    let (mut places, mut buffer) = (Vec::new(), vec![0; 1 << 20]);
    for region in regions {
        // A main thread is aligned, so its two telling bytes never lie in two pieces.
        for start in region.clone().step_by(buffer.len()) {
            let length = buffer.len().min((region.end - start) as usize);
            if memory.read(start, &mut buffer[..length]).is_none() {
                // A process that runs can have unmapped any part of it.
                for (page, at) in buffer[..length].chunks_mut(PAGE).zip((start..).step_by(PAGE)) {
                    memory.read(at, page).unwrap_or_else(|| page.fill(0));
                }
            }
            let near = Near { start, bytes: &buffer[..length], rest: memory };
            places.extend(census::find_in(&near, start, near.bytes));
        }
    }
    places.sort();
    (1..).map(VmId).zip(places).collect()
}

/// Spares a system call for each of the many places that turn out to be no VM.
struct Near<'a, M> {
    start: u64,
    bytes: &'a [u8],
    rest: &'a M,
}

impl<M: Memory> Memory for Near<'_, M> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        match self
            .bytes
            .get(address.wrapping_sub(self.start) as usize..)
            .and_then(|it| it.get(..into.len()))
        {
            Some(bytes) => into.copy_from_slice(bytes),
            None => self.rest.read(address, into)?,
        }
        Some(())
    }
}

pub fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its first page has gone, and its second has a main thread and a global state.
    struct Shrunk([u8; PAGE]);

    impl Memory for Shrunk {
        fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
            into.copy_from_slice(
                self.0.get(address.checked_sub(2 * PAGE as u64)? as usize..)?.get(..into.len())?,
            );
            Some(())
        }
    }

    #[test]
    fn a_vm_is_found_behind_a_page_that_has_gone() {
        let (main_thread, mut page) = (2 * PAGE as u64, [0; PAGE]);
        page[8..11].copy_from_slice(&[0x60, 6, 1]);
        page[16..24].copy_from_slice(&(main_thread + 96).to_le_bytes());
        page[200..208].copy_from_slice(&main_thread.to_le_bytes());
        let found = find_vms(&Shrunk(page), std::iter::once(PAGE as u64..3 * PAGE as u64));
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.1.main_thread)), [main_thread]);
    }
}

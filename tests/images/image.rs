//! A sparse address space.

use std::collections::BTreeMap;
use std::ops::Range;

use ljprof_core::luajit::Memory;
use ljprof_core::luajit::layout::Objects;

const PAGE: u64 = 4096;

/// A page can be read once something has been written to it.
pub struct Image {
    pub objects: Objects,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Image {
    pub fn new(gc64: bool) -> Self {
        Self { objects: if gc64 { Objects::GC64 } else { Objects::GC32 }, pages: BTreeMap::new() }
    }

    /// Where the VM's memory starts: with GC64, out of the reach of 32 bits.
    pub fn origin(&self) -> u64 {
        if self.objects.gc64 { 0x7e00_0000_0000 } else { 0x1000_0000 }
    }

    /// The low `size` bytes of `value`, within one page.
    pub fn put(&mut self, address: u64, size: u64, value: u64) {
        let page = self.pages.entry(address / PAGE).or_insert_with(|| vec![0; PAGE as usize]);
        page[(address % PAGE) as usize..][..size as usize]
            .copy_from_slice(&value.to_le_bytes()[..size as usize]);
    }

    pub fn put_reference(&mut self, address: u64, value: u64) {
        self.put(address, self.objects.reference, value);
    }

    pub fn put_kind(&mut self, object: u64, kind: u8) {
        self.put(object + self.objects.kind, 1, kind.into());
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.pages.retain(|page, _| !range.contains(&(page * PAGE)));
    }

    /// The address of each word that is not 0.
    pub fn words(&self) -> Vec<u64> {
        let all = self.pages.keys().flat_map(|page| (page * PAGE..(page + 1) * PAGE).step_by(8));
        all.filter(|&address| self.u64(address) != Some(0)).collect()
    }
}

impl Memory for Image {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let rest = &self.pages.get(&(address / PAGE))?[(address % PAGE) as usize..];
        let (here, later) = into.split_at_mut(rest.len().min(into.len()));
        here.copy_from_slice(&rest[..here.len()]);
        if later.is_empty() { Some(()) } else { self.read(address + here.len() as u64, later) }
    }
}

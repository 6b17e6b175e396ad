//! The unwind tables of a loaded object. Signal-safe.

use std::ops::Range;

use gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    UnwindSection,
};
use ljprof_core::luajit::Memory;

/// `.eh_frame_hdr` and `.eh_frame`, at their addresses in the file.
#[derive(Clone, Copy)]
pub struct UnwindInfo<'a> {
    pub index: &'a [u8],
    pub index_address: u64,
    pub entries: &'a [u8],
    pub entries_address: u64,
}

impl<'a> UnwindInfo<'a> {
    pub fn locate_entries(index: &[u8], index_address: u64) -> Option<u64> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
        EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()
    }

    /// False once another program has cut the object's file short, which takes its pages away,
    /// from the last.
    pub fn is_readable(&self, memory: &impl Memory) -> bool {
        let last = self.index.as_ptr_range().end.max(self.entries.as_ptr_range().end) as u64 - 1;
        memory.read(last, &mut [0]).is_some()
    }

    /// The bounds of the function at `address`, which even a stripped file gives.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry_at(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    pub fn entry_at(
        &self,
        address: u64,
    ) -> Option<FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>> {
        let (bases, section) = (self.bases(), self.section());
        let index = EhFrameHdr::new(self.index, LittleEndian).parse(&bases, 8).ok()?;
        index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()
    }

    pub fn bases(&self) -> BaseAddresses {
        BaseAddresses::default()
            .set_eh_frame_hdr(self.index_address)
            .set_eh_frame(self.entries_address)
    }

    pub fn section(&self) -> EhFrame<EndianSlice<'a, LittleEndian>> {
        let mut section = EhFrame::new(self.entries, LittleEndian);
        section.set_vendor(crate::sys::arch::VENDOR);
        section
    }
}

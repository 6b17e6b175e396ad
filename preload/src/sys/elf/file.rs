//! The parts of an ELF file that name its functions and bound them. Allocates.

use std::ops::Range;
use std::path::Path;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::section_header::{SHN_UNDEF, SHT_NOTE, SectionHeader};
use goblin::elf::sym::Symtab;
use goblin::elf::{Elf, note};
use memmap2::Mmap;

use super::identity::{ObjectFile, Source};

const FORMAT: Ctx = Ctx { container: Container::Big, le: Endian::Little };
const SYMBOL_SIZE: usize = 24;

/// Mapped, so that only the pages that we look at are read.
pub struct ElfFile {
    bytes: Box<dyn AsRef<[u8]> + Send>,
    sections: Vec<SectionHeader>,
    section_names: usize,
}

/// A function that a file defines.
#[derive(Clone, Copy)]
pub struct Symbol {
    pub address: u64,
    pub size: u32,
    /// Where its name is in the file.
    pub name: u32,
    pub is_global: bool,
}

impl ElfFile {
    /// The file behind a loaded object, unless another has taken its place.
    pub fn of(file: &ObjectFile) -> Option<Self> {
        let is_it = |elf: &Self| elf.build_id() == file.build_id;
        let by_path = || Self::open(&file.path).filter(is_it);
        match &file.source {
            // `/proc/self` loses the link if the main thread ends before the others. Under
            // Valgrind, this one leads to Valgrind.
            Source::Executable => {
                Self::open(Path::new("/proc/thread-self/exe")).filter(is_it).or_else(by_path)
            }
            Source::Library => by_path(),
            Source::Memory(range) => {
                let length = (range.end - range.start) as usize;
                // SAFETY: the kernel keeps the vDSO mapped for the life of the process.
                let image = unsafe { std::slice::from_raw_parts(range.start as _, length) };
                Self::parse(Box::new(image)).filter(is_it)
            }
        }
    }

    pub fn open(path: &Path) -> Option<Self> {
        // SAFETY: the host maps such files too, and fares no better if one is rewritten in place.
        Self::parse(Box::new(unsafe { Mmap::map(&std::fs::File::open(path).ok()?) }.ok()?))
    }

    fn parse(bytes: Box<dyn AsRef<[u8]> + Send>) -> Option<Self> {
        let all = (*bytes).as_ref();
        let header = Elf::parse_header(all).ok()?;
        let sections =
            SectionHeader::parse(all, header.e_shoff as usize, header.e_shnum.into(), FORMAT);
        Some(Self { sections: sections.ok()?, section_names: header.e_shstrndx.into(), bytes })
    }

    fn contents(&self, section: &SectionHeader) -> Option<&[u8]> {
        (*self.bytes).as_ref().get(section.file_range()?)
    }

    pub fn build_id(&self) -> &[u8] {
        let mut notes = self.sections.iter().filter(|section| section.sh_type == SHT_NOTE);
        notes.find_map(|section| build_id(self.contents(section)?)).unwrap_or_default()
    }

    /// The text that starts at `offset` in the file.
    pub fn name(&self, offset: u32) -> &[u8] {
        let rest = (*self.bytes).as_ref().get(offset as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }

    pub fn name_starts_with(&self, offset: u32, prefix: &[u8]) -> bool {
        (*self.bytes).as_ref().get(offset as usize..).is_some_and(|name| name.starts_with(prefix))
    }

    /// The symbols of one kind, `SHT_DYNSYM` or `SHT_SYMTAB`, and their names.
    fn table(&self, kind: u32) -> Option<(&SectionHeader, &SectionHeader)> {
        let symbols = self.sections.iter().find(|section| section.sh_type == kind)?;
        Some((symbols, self.sections.get(symbols.sh_link as usize)?))
    }

    /// A quick test, which spares most files a walk through their symbols.
    pub fn mentions(&self, kind: u32, text: &[u8]) -> bool {
        let names = self.table(kind).and_then(|(_, names)| self.contents(names));
        names.is_some_and(|names| memchr::memmem::find(names, text).is_some())
    }

    pub fn functions(&self, kind: u32) -> impl Iterator<Item = Symbol> {
        let table = self.table(kind).and_then(|(symbols, names)| {
            let bytes = self.contents(symbols)?;
            Some((
                Symtab::parse(bytes, 0, bytes.len() / SYMBOL_SIZE, FORMAT).ok()?,
                names.sh_offset,
            ))
        });
        table.into_iter().flat_map(|(symbols, names)| {
            let defined =
                symbols.iter().filter(|s| s.is_function() && s.st_shndx != SHN_UNDEF as usize);
            defined.filter_map(move |symbol| {
                Some(Symbol {
                    address: symbol.st_value,
                    size: symbol.st_size.try_into().ok()?,
                    name: names.checked_add(symbol.st_name as u64)?.try_into().ok()?,
                    is_global: symbol.st_bind() != goblin::elf::sym::STB_LOCAL,
                })
            })
        })
    }

    pub fn unwind_info(&self) -> Option<UnwindInfo<'_>> {
        let names = self.sections.get(self.section_names)?.sh_offset;
        let section = |name: &[u8]| {
            let is_named =
                |s: &&SectionHeader| self.name((names + s.sh_name as u64) as u32) == name;
            let section = self.sections.iter().find(is_named)?;
            Some((self.contents(section)?, section.sh_addr))
        };
        let (index, index_address) = section(b".eh_frame_hdr")?;
        let (entries, entries_address) = section(b".eh_frame")?;
        Some(UnwindInfo { index, index_address, entries, entries_address })
    }
}

pub fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let word = |at: usize| Some(u32::from_le_bytes(*notes.get(at..)?.first_chunk()?));
        let (name_size, size, kind) = (word(0)? as usize, word(4)? as usize, word(8)?);
        let start = 12 + name_size.next_multiple_of(4);
        if kind == note::NT_GNU_BUILD_ID && notes.get(12..start)? == b"GNU\0" {
            return notes.get(start..start + size);
        }
        notes = notes.get(start + size.next_multiple_of(4)..)?;
    }
}

/// `.eh_frame_hdr` and `.eh_frame`, at their addresses in the file.
#[derive(Clone, Copy)]
pub struct UnwindInfo<'a> {
    pub index: &'a [u8],
    pub index_address: u64,
    pub entries: &'a [u8],
    pub entries_address: u64,
}

impl UnwindInfo<'_> {
    pub fn locate_entries(index: &[u8], index_address: u64) -> Option<u64> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
        EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()
    }

    /// The bounds of the function at `address`, which even a stripped file gives.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(self.index_address)
            .set_eh_frame(self.entries_address);
        let index = EhFrameHdr::new(self.index, LittleEndian).parse(&bases, 8).ok()?;
        let entries = EhFrame::new(self.entries, LittleEndian);
        let entry =
            index.table()?.fde_for_address(&entries, &bases, address, EhFrame::cie_from_offset);
        entry.ok().map(|entry| entry.initial_address()..entry.end_address())
    }
}

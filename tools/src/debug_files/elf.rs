//! An ELF file, of which only the parts that are asked for are read: a debug file can take
//! gigabytes, and most candidates are opened for their build id alone.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use flate2::bufread::ZlibDecoder;
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use goblin::elf::note::{NT_GNU_BUILD_ID, NoteDataIterator};
use goblin::elf::program_header::PT_NOTE;
use goblin::elf::section_header::{SHF_COMPRESSED, SHN_XINDEX, SHT_NOBITS, SHT_NOTE, SHT_SYMTAB};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader, Sym, Symtab};

const FORMAT: Ctx = Ctx { container: Container::Big, le: Endian::Little };
const ELFCOMPRESS_ZSTD: u32 = 2;

pub struct ElfFile {
    file: File,
    length: u64,
    header: Header,
    sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
}

impl ElfFile {
    /// `None` unless it is 64-bit and little-endian, and has all of its section headers.
    pub fn new(file: File) -> Option<Self> {
        let mut start = [0; goblin::elf64::header::SIZEOF_EHDR];
        file.read_exact_at(&mut start, 0).ok()?;
        let (header, length) = (Elf::parse_header(&start).ok()?, file.metadata().ok()?.len());
        if Ctx::new(header.container().ok()?, header.endianness().ok()?) != FORMAT {
            return None;
        }
        let mut elf = Self { file, length, header, sections: vec![], section_names: vec![] };
        if header.e_shoff != 0 {
            // Numbers too large for the file's header are in the first section's.
            let first = elf.section_headers(1)?.pop()?;
            let count = if header.e_shnum == 0 { first.sh_size } else { header.e_shnum.into() };
            let names = match header.e_shstrndx.into() {
                SHN_XINDEX => first.sh_link,
                index => index,
            };
            elf.sections = elf.section_headers(count)?;
            elf.section_names = elf.stored(elf.sections.get(names as usize)?)?;
        }
        Some(elf)
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        if self.sections.is_empty() {
            let count = usize::from(self.header.e_phnum);
            let table =
                self.read(self.header.e_phoff, (count * ProgramHeader::size(FORMAT)) as u64)?;
            let segments = ProgramHeader::parse(&table, 0, count, FORMAT).ok()?;
            let mut notes = segments.iter().filter(|it| it.p_type == PT_NOTE);
            return notes
                .find_map(|it| build_id_in(&self.read(it.p_offset, it.p_filesz)?, it.p_align));
        }
        let mut notes = self.sections.iter().filter(|it| it.sh_type == SHT_NOTE);
        notes.find_map(|it| build_id_in(&self.stored(it)?, it.sh_addralign))
    }

    /// The path with which a section begins, and the bytes after it.
    pub fn link(&self, section: &str) -> Option<(PathBuf, Vec<u8>)> {
        let bytes = self.section(section)?;
        let path = string_at(&bytes, 0)?;
        Some((OsStr::from_bytes(path).into(), bytes[path.len() + 1..].to_vec()))
    }

    /// Visits `.symtab`, with each symbol's name.
    pub fn each_symbol(&self, mut visit: impl FnMut(Sym, &[u8])) {
        let Some(table) = self.sections.iter().find(|it| it.sh_type == SHT_SYMTAB) else { return };
        let names = self.sections.get(table.sh_link as usize).and_then(|it| self.stored(it));
        let Some((table, names)) = self.stored(table).zip(names) else { return };
        let count = table.len() / Sym::size(FORMAT.container);
        for symbol in Symtab::parse(&table, 0, count, FORMAT).unwrap_or_default().iter() {
            visit(symbol, string_at(&names, symbol.st_name).unwrap_or_default());
        }
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.find(name).or_else(|| self.find_zdebug(name)).is_some()
    }

    /// Its contents, decompressed.
    pub fn section(&self, name: &str) -> Option<Vec<u8>> {
        let Some(section) = self.find(name) else {
            let stored = self.stored(self.find_zdebug(name)?)?;
            let (size, packed) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            return decompress(ELFCOMPRESS_ZLIB, packed, u64::from_be_bytes(*size));
        };
        let stored = self.stored(section)?;
        if section.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            return Some(stored);
        }
        let header = CompressionHeader::parse(&stored, 0, FORMAT).ok()?;
        decompress(header.ch_type, stored.get(CompressionHeader::size(FORMAT)..)?, header.ch_size)
    }

    fn find(&self, name: &str) -> Option<&SectionHeader> {
        let mut stored = self.sections.iter().filter(|it| it.sh_type != SHT_NOBITS);
        stored.find(|it| string_at(&self.section_names, it.sh_name) == Some(name.as_bytes()))
    }

    /// Older GNU tools mark a compressed section by its name.
    fn find_zdebug(&self, name: &str) -> Option<&SectionHeader> {
        self.find(&format!(".zdebug_{}", name.strip_prefix(".debug_")?))
    }

    fn section_headers(&self, count: u64) -> Option<Vec<SectionHeader>> {
        let size = count.checked_mul(SectionHeader::size(FORMAT) as u64)?;
        let table = self.read(self.header.e_shoff, size)?;
        SectionHeader::parse_from(&table, 0, count as usize, FORMAT).ok()
    }

    fn stored(&self, section: &SectionHeader) -> Option<Vec<u8>> {
        let size = if section.sh_type == SHT_NOBITS { 0 } else { section.sh_size };
        self.read(section.sh_offset, size)
    }

    fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        offset.checked_add(size).filter(|&end| end <= self.length)?;
        let mut bytes = with_room_for(size)?;
        bytes.resize(size as usize, 0);
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }
}

/// A damaged file can claim any size.
fn with_room_for(size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    crate::out_of_memory::try_reserve(&mut bytes, size.try_into().ok()?)?;
    Some(bytes)
}

fn decompress(method: u32, packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut plain = with_room_for(size)?;
    let length = match method {
        ELFCOMPRESS_ZLIB => ZlibDecoder::new(packed).take(size).read_to_end(&mut plain).ok()?,
        ELFCOMPRESS_ZSTD => zstd_safe::decompress(&mut plain, packed).ok()?,
        _ => return None,
    };
    (length as u64 == size).then_some(plain)
}

fn build_id_in(notes: &[u8], alignment: u64) -> Option<Vec<u8>> {
    let ctx = (alignment as usize, FORMAT);
    NoteDataIterator { data: notes, size: notes.len(), offset: 0, ctx }
        .map_while(Result::ok)
        .find(|note| note.n_type == NT_GNU_BUILD_ID && note.name == "GNU")
        .map(|note| note.desc.to_vec())
}

/// Not through goblin's `Strtab`, which refuses what is not UTF-8.
fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    Some(CStr::from_bytes_until_nul(table.get(offset..)?).ok()?.to_bytes())
}

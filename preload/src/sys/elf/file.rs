//! The symbols of an ELF file. Allocates, but a search never does in proportion to the file.
//!
//! It is read a piece at a time. A mapping would raise SIGBUS once another program had cut it short.

use std::fs::File;
use std::io::IoSliceMut;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::section_header::{SHN_UNDEF, SHT_GNU_HASH, SHT_NOTE, SectionHeader};
use goblin::elf::sym::{STB_LOCAL, STT_FUNC, STT_NOTYPE, st_bind, st_type};
use goblin::elf::{Elf, Header, note};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use super::identity::{ObjectFile, Source};

pub(super) const FORMAT: Ctx = Ctx { container: Container::Big, le: Endian::Little };
const HEADER_SIZE: u64 = 64;
const SECTION_SIZE: u64 = 64;
const SYMBOL_SIZE: usize = 24;
/// The most that is read at once: a whole number of symbols, and of sections' headers. It is under
/// the size from which the heap asks the kernel to clear a block.
const PIECE: usize = 672 * SYMBOL_SIZE;
/// No name that is searched for is longer.
const SHORT_NAME: usize = 64;

pub struct ElfFile {
    contents: Contents,
    sections: Vec<SectionHeader>,
    /// The index of the section that holds their names.
    section_names: usize,
}

pub(super) enum Contents {
    File(File),
    Memory(&'static [u8]),
    /// The process's own, by address. The kernel copies it, since it may vanish at any moment.
    Process,
}

/// A function that a file defines.
#[derive(Clone, Copy)]
pub struct Symbol {
    pub address: u64,
    pub size: u32,
    /// Where its name is in its table's names.
    pub name: u32,
    pub is_global: bool,
}

impl Symbol {
    /// goblin's parser serves every class and byte order, and is slow for it.
    fn parse(entry: &[u8; SYMBOL_SIZE], kinds: &[u8]) -> Option<Self> {
        let word = |index: usize| u64::from_le_bytes(entry.as_chunks().0[index]);
        let (info, section) = (entry[4], u16::from_le_bytes([entry[6], entry[7]]));
        (kinds.contains(&st_type(info)) && u32::from(section) != SHN_UNDEF).then_some(Self {
            address: word(1),
            size: word(2).try_into().ok()?,
            name: word(0) as u32,
            is_global: st_bind(info) != STB_LOCAL,
        })
    }
}

impl Contents {
    fn open(path: &Path) -> Option<Self> {
        // A pipe may have taken the file's place.
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok().map(Self::File)
    }

    /// The first [`PIECE`] of these bytes.
    pub fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        self.read_whole(offset, PIECE.min(length as usize))
    }

    fn read_whole(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        match self {
            Self::Memory(bytes) => Some(bytes.get(offset as usize..)?.get(..length)?.into()),
            Self::Process => {
                let (mut bytes, source) =
                    (vec![0; length], RemoteIoVec { base: offset as usize, len: length });
                let copied = process_vm_readv(
                    nix::unistd::gettid(),
                    &mut [IoSliceMut::new(&mut bytes)],
                    &[source],
                );
                (length == 0 || copied == Ok(length)).then_some(bytes)
            }
            Self::File(file) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
            }
        }
    }

    pub fn header(&self, offset: u64) -> Option<Header> {
        Elf::parse_header(&self.read(offset, HEADER_SIZE)?).ok()
    }

    /// Each piece of a span with its offset in that, for as long as they can be read.
    fn pieces(&self, span: Range<u64>, overlap: usize) -> impl Iterator<Item = (u64, Vec<u8>)> {
        let starts = span.clone().step_by(PIECE - overlap);
        starts.map_while(move |at| Some((at - span.start, self.read(at, span.end - at)?)))
    }
}

fn span(section: &SectionHeader) -> Range<u64> {
    section.sh_offset..section.sh_offset.saturating_add(section.sh_size)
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
                Self::parse(Contents::Memory(image)).filter(is_it)
            }
        }
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(Contents::open(path)?)
    }

    pub(super) fn new(contents: Contents, sections: Vec<SectionHeader>) -> Self {
        Self { contents, sections, section_names: usize::MAX }
    }

    fn parse(contents: Contents) -> Option<Self> {
        let header = contents.header(0)?;
        let end = header.e_shoff.checked_add(u64::from(header.e_shnum) * SECTION_SIZE)?;
        let mut sections = Vec::new();
        for (_, piece) in contents.pieces(header.e_shoff..end, 0) {
            let count = piece.len() / SECTION_SIZE as usize;
            sections.extend(SectionHeader::parse_from(&piece, 0, count, FORMAT).ok()?);
        }
        Some(Self { contents, sections, section_names: header.e_shstrndx.into() })
    }

    pub fn build_id(&self) -> Vec<u8> {
        let mut notes = self.sections.iter().filter(|section| section.sh_type == SHT_NOTE);
        let id = |notes: &SectionHeader| {
            build_id(&self.contents.read(notes.sh_offset, notes.sh_size)?).map(Vec::from)
        };
        notes.find_map(id).unwrap_or_default()
    }

    /// The name that it gives for its debug file.
    pub fn debug_link(&self) -> Option<Vec<u8>> {
        let read = |section: &SectionHeader| self.contents.read(section.sh_offset, section.sh_size);
        let names = read(self.sections.get(self.section_names)?)?;
        let is_link = |section: &&SectionHeader| {
            names.get(section.sh_name..).is_some_and(|name| name.starts_with(b".gnu_debuglink\0"))
        };
        let link = read(self.sections.iter().find(is_link)?)?;
        Some(link[..memchr::memchr(0, &link)?].into())
    }

    /// False if the Bloom filter of its exports rules the name out, which spares reading them.
    pub fn may_export(&self, name: &str) -> bool {
        let is_in_filter = || {
            let table = self.sections.iter().find(|section| section.sh_type == SHT_GNU_HASH)?;
            let header = self.contents.read(table.sh_offset, 16)?;
            let [_, _, words, shift] =
                <[_; 4]>::try_from(header.as_chunks().0).ok()?.map(u32::from_le_bytes);
            let hash = name
                .bytes()
                .fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let at = 16 + 8 * u64::from((hash / 64).checked_rem(words)?);
            let word = self.contents.read(table.sh_offset.checked_add(at)?, 8)?;
            let bits = 1 << (hash % 64) | 1 << (hash.checked_shr(shift)? % 64);
            Some(u64::from_le_bytes(word.try_into().ok()?) & bits == bits)
        };
        is_in_filter().unwrap_or(true)
    }

    /// The symbols of one kind: `SHT_DYNSYM` or `SHT_SYMTAB`.
    pub fn table(&self, kind: u32) -> Option<SymbolTable<'_>> {
        let symbols = self.sections.iter().find(|section| section.sh_type == kind)?;
        let names = span(self.sections.get(symbols.sh_link as usize)?);
        Some(SymbolTable { contents: &self.contents, symbols: span(symbols), names })
    }
}

pub struct SymbolTable<'a> {
    contents: &'a Contents,
    symbols: Range<u64>,
    names: Range<u64>,
}

impl SymbolTable<'_> {
    /// A quick test, which spares most files a walk through their symbols.
    pub fn mentions(&self, text: &[u8]) -> bool {
        let mut pieces = self.contents.pieces(self.names.clone(), text.len());
        pieces.any(|(_, piece)| memchr::memmem::find(&piece, text).is_some())
    }

    /// The short names that begin with `prefix`, each with its place.
    pub fn names_from(&self, prefix: &[u8]) -> Vec<(u32, Vec<u8>)> {
        let mut names = Vec::new();
        for (start, piece) in self.contents.pieces(self.names.clone(), SHORT_NAME) {
            names.extend(memchr::memmem::find_iter(&piece, prefix).filter_map(|at| {
                let length = memchr::memchr(0, &piece[at..]).filter(|&end| end < SHORT_NAME)?;
                Some(((start + at as u64).try_into().ok()?, piece[at..at + length].into()))
            }));
        }
        names
    }

    /// The address of each function that has one of these short names.
    pub fn find<'n>(&self, names: &[&'n str]) -> Vec<(&'n str, u64)> {
        let finders: Vec<_> = names.iter().map(memchr::memmem::Finder::new).collect();
        let mut places = Vec::new();
        for (start, piece) in self.contents.pieces(self.names.clone(), SHORT_NAME) {
            for (&name, finder) in names.iter().zip(&finders) {
                let whole =
                    finder.find_iter(&piece).filter(|at| piece.get(at + name.len()) == Some(&0));
                places.extend(whole.map(|at| (start + at as u64, name)));
            }
        }
        let named = |symbol: Symbol| {
            let (_, name) = places.iter().find(|(place, _)| *place == u64::from(symbol.name))?;
            Some((*name, symbol.address))
        };
        // A function that is written in assembly may have no type.
        self.of_kinds(&[STT_FUNC, STT_NOTYPE]).filter_map(named).collect()
    }

    pub fn functions(&self) -> impl Iterator<Item = Symbol> {
        self.of_kinds(&[STT_FUNC])
    }

    #[inline(always)]
    fn of_kinds(&self, kinds: &'static [u8]) -> impl Iterator<Item = Symbol> {
        self.contents.pieces(self.symbols.clone(), 0).flat_map(move |(_, piece)| {
            let count = piece.len() / SYMBOL_SIZE;
            (0..count).filter_map(move |index| Symbol::parse(&piece.as_chunks().0[index], kinds))
        })
    }

    /// All of its names, each of which ends with a NUL.
    pub fn names(&self) -> Option<Vec<u8>> {
        let length = u32::try_from(self.names.end - self.names.start).ok()?;
        // A damaged header must not make us ask for gigabytes.
        self.contents.read(self.names.end.checked_sub(1)?, 1)?;
        self.contents.read_whole(self.names.start, length as usize)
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

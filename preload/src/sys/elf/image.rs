//! The exported symbols of a library whose file is gone, replaced or out of reach, from its image.

use goblin::elf::dynamic::{
    DT_GNU_HASH, DT_HASH, DT_NULL, DT_STRSZ, DT_STRTAB, DT_SYMTAB, DT_VERDEF, DT_VERNEED, DT_VERSYM,
};
use goblin::elf::program_header::{PT_DYNAMIC, PT_NOTE, ProgramHeader};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_NOTE, SHT_STRTAB, SectionHeader};

use super::file::{Contents, ElfFile, FORMAT};
use super::identity::ObjectFile;

const SEGMENT_SIZE: u64 = 56;
/// Nothing gives the size of the symbols, but every linker puts one of these right after them.
pub(super) const NEIGHBOURS: [u64; 6] =
    [DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED];

/// Only a build id shows that what lies at `bias` is still this library.
pub fn open(file: &ObjectFile, bias: u64) -> Option<ElfFile> {
    let memory = Contents::Process;
    let header = memory.header(bias)?;
    let segments =
        memory.read(bias.checked_add(header.e_phoff)?, u64::from(header.e_phnum) * SEGMENT_SIZE)?;
    let segments = ProgramHeader::parse(&segments, 0, header.e_phnum.into(), FORMAT).ok()?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type == kind);

    let dynamic = of_kind(PT_DYNAMIC).next()?;
    let entries = memory.read(bias.checked_add(dynamic.p_vaddr)?, dynamic.p_memsz)?;
    let words: Vec<_> = entries.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let entries = || words.chunks_exact(2).take_while(|entry| entry[0] != DT_NULL);
    let value = |tag| entries().find(|entry| entry[0] == tag).map(|entry| entry[1]);
    // The loader relocates some entries, and not others.
    let address = |tag| value(tag).map(|at| if at < bias { bias.wrapping_add(at) } else { at });
    let symbols = address(DT_SYMTAB)?;
    let end = NEIGHBOURS.into_iter().filter_map(address).filter(|&at| at > symbols).min()?;

    let section = |sh_type, sh_offset, sh_size| SectionHeader {
        sh_type,
        sh_offset,
        sh_size,
        sh_link: 0,
        ..Default::default()
    };
    let mut sections = vec![
        section(SHT_STRTAB, address(DT_STRTAB)?, value(DT_STRSZ)?),
        section(SHT_DYNSYM, symbols, end - symbols),
    ];
    sections.extend(
        of_kind(PT_NOTE).map(|it| section(SHT_NOTE, bias.wrapping_add(it.p_vaddr), it.p_filesz)),
    );
    Some(ElfFile::new(memory, sections))
        .filter(|elf| !file.build_id.is_empty() && elf.build_id() == file.build_id)
}

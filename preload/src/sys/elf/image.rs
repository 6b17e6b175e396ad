//! The exported symbols of a library whose file is gone, replaced or out of reach, from its image.

use goblin::elf::program_header::{PT_DYNAMIC, PT_NOTE, ProgramHeader};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_NOTE, SHT_STRTAB, SectionHeader};

use ljprof_core::dynamic::DynamicSection;

use super::file::{Contents, ElfFile, FORMAT};
use super::identity::ObjectFile;

const SEGMENT_SIZE: u64 = 56;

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
    let dynamic = DynamicSection { bytes: &entries, bias };
    let (symbols, names) = (dynamic.symbols()?, dynamic.names()?);

    let section = |sh_type, sh_offset, sh_size| SectionHeader {
        sh_type,
        sh_offset,
        sh_size,
        sh_link: 0,
        ..Default::default()
    };
    let mut sections = vec![
        section(SHT_STRTAB, names.start, names.end - names.start),
        section(SHT_DYNSYM, symbols.start, symbols.end - symbols.start),
    ];
    sections.extend(
        of_kind(PT_NOTE).map(|it| section(SHT_NOTE, bias.wrapping_add(it.p_vaddr), it.p_filesz)),
    );
    Some(ElfFile::new(memory, sections))
        .filter(|elf| !file.build_id.is_empty() && elf.build_id() == file.build_id)
}

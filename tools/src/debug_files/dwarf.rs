//! Source lines and inlined calls, from DWARF.

use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, LittleEndian};
use ljprof_core::event::Text;

use super::elf::ElfFile;

/// A line that was running, in a function or in one that it inlines.
pub struct SourceLine {
    /// Mangled; empty if it is not known.
    pub function: Text,
    /// A path and a line.
    pub place: Option<(Text, u32)>,
}

pub fn has_lines(elf: &ElfFile) -> bool {
    elf.has_section(".debug_line")
}

/// The lines of each address, the outermost first. Damaged DWARF gives none.
pub fn find(
    elf: &ElfFile,
    supplement: Option<&ElfFile>,
    addresses: impl Iterator<Item = u64>,
) -> Option<Vec<Vec<SourceLine>>> {
    let (own, shared) = (sections(elf)?, supplement.and_then(sections));
    let dwarf = own.borrow_with_sup(shared.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian));
    let context = Context::from_dwarf(dwarf).ok()?;
    Some(addresses.map(|address| lines_at(&context, address).unwrap_or_default()).collect())
}

fn sections(elf: &ElfFile) -> Option<DwarfSections<Vec<u8>>> {
    let load = |id: gimli::SectionId| {
        // The `.debug_loc*` are large, and only tell where variables are.
        if id.name().starts_with(".debug_loc") || !elf.has_section(id.name()) {
            return Ok(Vec::new());
        }
        elf.section(id.name()).ok_or(())
    };
    DwarfSections::load(load).ok()
}

fn lines_at(
    context: &Context<EndianSlice<LittleEndian>>,
    address: u64,
) -> gimli::Result<Vec<SourceLine>> {
    let mut frames = context.find_frames(address).skip_all_loads()?;
    let mut lines = Vec::new();
    while let Some(frame) = frames.next()? {
        lines.push(SourceLine {
            function: frame
                .function
                .map(|function| function.name.slice().into())
                .unwrap_or_default(),
            place: frame.location.and_then(|at| Some((at.file?.as_bytes().into(), at.line?))),
        });
    }
    lines.reverse();
    Ok(lines)
}

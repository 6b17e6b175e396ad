//! Finds an object's functions by name.

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use rustc_hash::FxHashMap;

use crate::registry::objects::Loaded;
use crate::sys::elf::debug_file::debug_file;
use crate::sys::elf::file::ElfFile;

pub type Addresses = FxHashMap<&'static str, u64>;

fn in_table(
    object: &Loaded,
    elf: &ElfFile,
    kind: u32,
    names: &[&'static str],
) -> Option<Addresses> {
    Some(
        elf.table(kind)?
            .find(names)
            .into_iter()
            .map(|(name, address)| (name, object.bias + address))
            .collect(),
    )
}

pub fn exported(object: &Loaded, elf: &ElfFile, names: &[&'static str]) -> Addresses {
    in_table(object, elf, SHT_DYNSYM, names).unwrap_or_default()
}

/// From the full table, which is slow to search, and may be in a debug file.
pub fn local(object: &Loaded, elf: &ElfFile, names: &[&'static str]) -> Addresses {
    let search = |elf: &ElfFile| in_table(object, elf, SHT_SYMTAB, names);
    search(elf).or_else(|| search(&debug_file(object.file, Some(elf))?)).unwrap_or_default()
}

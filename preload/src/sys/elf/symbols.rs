//! Names native functions. Runs on the pipeline's thread.

use std::fmt::Write;
use std::path::PathBuf;

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};

use super::file::{ElfFile, Symbol};
use super::identity::ObjectFile;
use crate::sys::background;

/// Where distributions put separate debug files, by build id.
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

#[derive(Default)]
pub struct Symbols {
    /// The object's own file, and then its debug file.
    tables: Vec<(ElfFile, Vec<Symbol>)>,
}

impl Symbols {
    pub fn load(file: &'static ObjectFile) -> Self {
        let load = move || {
            let own = ElfFile::of(file);
            let is_stripped =
                own.as_ref().is_none_or(|own| own.functions(SHT_SYMTAB).next().is_none());
            let debug = is_stripped.then(|| debug_file(&file.build_id)).flatten();
            Self { tables: own.into_iter().chain(debug).map(sorted).collect() }
        };
        background::isolated(load).unwrap_or_default()
    }

    /// The start of the function that holds `address`, and its name. Code that no symbol covers has
    /// no name, and never gets its neighbour's.
    pub fn function_at(&self, address: u64) -> (u64, &[u8]) {
        let named = self.tables.iter().find_map(|(elf, symbols)| {
            let symbol = symbols[..symbols.partition_point(|s| s.address <= address)].last()?;
            let covers = address - symbol.address < u64::from(symbol.size.max(1));
            covers.then(|| (symbol.address, elf.name(symbol.name)))
        });
        named.unwrap_or_else(|| {
            let bounds =
                self.tables.first().and_then(|(elf, _)| elf.unwind_info()?.function_at(address));
            (bounds.map_or(address, |bounds| bounds.start), b"")
        })
    }
}

fn sorted(elf: ElfFile) -> (ElfFile, Vec<Symbol>) {
    let mut symbols: Vec<_> = elf.functions(SHT_DYNSYM).chain(elf.functions(SHT_SYMTAB)).collect();
    // Of several names for one function, people know the public and plain one.
    let obscurity = |symbol: &Symbol| {
        let name = elf.name(symbol.name);
        (symbol.size == 0, !symbol.is_global, name.starts_with(b"_"), name.len())
    };
    symbols.sort_unstable_by(|a, b| {
        a.address.cmp(&b.address).then_with(|| obscurity(a).cmp(&obscurity(b)))
    });
    symbols.dedup_by_key(|symbol| symbol.address);
    symbols.shrink_to_fit();
    (elf, symbols)
}

fn debug_file(build_id: &[u8]) -> Option<ElfFile> {
    let (first, rest) = build_id.split_first()?;
    let mut path = format!("{DEBUG_FILES}/{first:02x}/");
    rest.iter().try_for_each(|byte| write!(path, "{byte:02x}")).ok()?;
    ElfFile::open(&PathBuf::from(path + ".debug")).filter(|elf| elf.build_id() == build_id)
}

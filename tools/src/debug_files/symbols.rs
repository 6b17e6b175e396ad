//! The functions in the symbol tables of one build.

use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::{STB_LOCAL, STT_FUNC, STT_GNU_IFUNC};
use ljprof_core::event::Text;

use super::elf::ElfFile;

pub struct Symbol {
    pub address: u64,
    pub name: Text,
    size: u64,
    is_global: bool,
}

/// By address. Dynamic symbols are left out, since the host has always seen those.
pub struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new<'a>(files: impl Iterator<Item = &'a ElfFile>) -> Self {
        let mut symbols = Vec::new();
        for file in files {
            file.each_symbol(|symbol, name| {
                let is_function = matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC);
                if is_function && symbol.st_shndx != SHN_UNDEF as usize && !name.is_empty() {
                    let (address, size) = (symbol.st_value, symbol.st_size);
                    let is_global = symbol.st_bind() != STB_LOCAL;
                    symbols.push(Symbol { address, name: name.into(), size, is_global });
                }
            });
        }
        // Of several names for one function, the host too would choose the public and plain one.
        symbols.sort_by_key(|Symbol { address, name, size, is_global }| {
            (*address, *size == 0, !is_global, name.starts_with(b"_"), name.len())
        });
        symbols.dedup_by_key(|symbol| symbol.address);
        Self(symbols)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Code that no symbol covers never gets its neighbour's.
    pub fn covering(&self, address: u64) -> Option<&Symbol> {
        let before = self.0[..self.0.partition_point(|symbol| symbol.address <= address)].last();
        before.filter(|symbol| address - symbol.address < symbol.size.max(1))
    }
}

//! Names native functions. Runs on the pipeline's thread.

use std::cmp::Reverse;
use std::ffi::CStr;

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};

use super::debug_file::debug_file;
use super::file::{ElfFile, Symbol, SymbolTable};
use super::identity::ObjectFile;
use super::image;
use crate::sys::background;

/// A short run asks about few addresses, and a scan for each costs less than one sort.
const SCANS_BEFORE_SORTING: u32 = 32;

/// Copies, so that no file is needed again.
#[derive(Default)]
pub struct Symbols {
    tables: Vec<Table>,
    lookups: u32,
}

struct Table {
    functions: Vec<Symbol>,
    names: Vec<u8>,
}

impl Symbols {
    pub fn load(file: &'static ObjectFile, bias: u64) -> Self {
        let load = move || {
            let own = ElfFile::of(file).or_else(|| image::open(file, bias));
            let own_table = own.as_ref().and_then(|own| own.table(SHT_SYMTAB));
            let is_stripped = own_table.is_none_or(|table| table.functions().next().is_none());
            let debug = is_stripped.then(|| debug_file(file, own.as_ref())).flatten();
            // A file can be rewritten, and a library unloaded, while it is being read.
            let mut tables = Vec::new();
            for elf in own.iter().chain(&debug) {
                let copies = [SHT_DYNSYM, SHT_SYMTAB].map(|kind| Table::copy(&elf.table(kind)?));
                if elf.build_id() == file.build_id {
                    tables.extend(copies.into_iter().flatten());
                }
            }
            Self { tables, lookups: 0 }
        };
        background::isolated(load).unwrap_or_default()
    }

    /// The start of the function that holds `address`, and its name. Code that no symbol covers
    /// never gets its neighbour's.
    pub fn function_at(&mut self, address: u64) -> Option<(u64, &[u8])> {
        if self.lookups == SCANS_BEFORE_SORTING {
            self.tables.iter_mut().for_each(Table::sort);
        }
        self.lookups = self.lookups.saturating_add(1);
        let is_sorted = self.lookups > SCANS_BEFORE_SORTING;
        let nearest = self.tables.iter().flat_map(|table| table.nearest(address, is_sorted));
        // Of several names for one function, people know the public and plain one.
        let (symbol, name) = nearest.min_by_key(|&(symbol, name)| {
            let obscurity = (symbol.size == 0, !symbol.is_global, name.starts_with(b"_"));
            (Reverse(symbol.address), obscurity, name.len(), name)
        })?;
        let covers = address - symbol.address < u64::from(symbol.size.max(1));
        covers.then_some((symbol.address, name))
    }
}

impl Table {
    fn copy(table: &SymbolTable) -> Option<Self> {
        Some(Self { names: table.names()?, functions: table.functions().collect() })
    }

    fn sort(&mut self) {
        self.functions.sort_unstable_by_key(|symbol| symbol.address);
        self.functions.shrink_to_fit();
    }

    /// The functions that start last at or before `address`, with their names.
    fn nearest(&self, address: u64, is_sorted: bool) -> Vec<(Symbol, &[u8])> {
        let mut candidates = &self.functions[..];
        if is_sorted {
            let before = &candidates[..candidates.partition_point(|it| it.address <= address)];
            candidates = before.chunk_by(|a, b| a.address == b.address).next_back().unwrap_or(&[]);
        }
        // One that starts later wraps round to a great distance, so the scan needs no branch.
        let nearest = candidates.iter().map(|it| address.wrapping_sub(it.address)).min();
        let start = nearest.and_then(|distance| address.checked_sub(distance));
        let named = |&symbol: &Symbol| {
            let name = CStr::from_bytes_until_nul(self.names.get(symbol.name as usize..)?).ok()?;
            Some((symbol, name.to_bytes()))
        };
        candidates.iter().filter(|it| Some(it.address) == start).filter_map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_name_before_the_sort_and_after_it() {
        let symbol = |address, size, name, is_global| Symbol { address, size, name, is_global };
        let local = vec![symbol(300, 10, 0, false), symbol(100, 50, 6, false)];
        let exported =
            vec![symbol(100, 50, 0, true), symbol(200, 0, 8, true), symbol(100, 50, 2, true)];
        let tables = vec![
            Table { functions: local, names: b"inner\0w\0".into() },
            Table { functions: exported, names: b"__write\0label\0".into() },
        ];
        let mut symbols = Symbols { tables, lookups: 0 };
        for _ in 0..SCANS_BEFORE_SORTING {
            assert_eq!(symbols.function_at(99), None);
            assert_eq!(symbols.function_at(149), Some((100, &b"write"[..])));
            assert_eq!(symbols.function_at(150), None);
            assert_eq!(symbols.function_at(200), Some((200, &b"label"[..])));
            assert_eq!(symbols.function_at(305), Some((300, &b"inner"[..])));
        }
    }
}

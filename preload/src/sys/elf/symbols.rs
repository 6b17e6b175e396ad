//! Names native functions. Runs on the pipeline's thread.

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};

use super::debug_file::debug_file;
use super::file::{ElfFile, Symbol};
use super::identity::ObjectFile;
use super::image;
use crate::sys::background;

/// Copies, so that no file is needed again.
#[derive(Default)]
pub struct Symbols {
    /// By address.
    functions: Vec<Symbol>,
    /// Each ends with a NUL.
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
            let mut symbols = Self::default();
            for elf in own.iter().chain(&debug) {
                let before = symbols.functions.len();
                symbols.add(elf);
                if elf.build_id() != file.build_id {
                    symbols.functions.truncate(before);
                }
            }
            symbols.sorted()
        };
        background::isolated(load).unwrap_or_default()
    }

    fn add(&mut self, elf: &ElfFile) {
        for table in [SHT_DYNSYM, SHT_SYMTAB].into_iter().filter_map(|kind| elf.table(kind)) {
            table.each_named_function(|function, text| {
                if let Ok(name) = self.names.len().try_into() {
                    self.functions.push(Symbol { name, ..function });
                    self.names.extend_from_slice(text);
                    self.names.push(0);
                }
            });
        }
    }

    fn sorted(mut self) -> Self {
        let mut functions = std::mem::take(&mut self.functions);
        // Of several names for one function, people know the public and plain one.
        let obscurity = |symbol: &Symbol| {
            let name = self.name(symbol);
            (symbol.size == 0, !symbol.is_global, name.starts_with(b"_"), name.len(), symbol.name)
        };
        functions.sort_unstable_by(|a, b| {
            a.address.cmp(&b.address).then_with(|| obscurity(a).cmp(&obscurity(b)))
        });
        functions.dedup_by_key(|symbol| symbol.address);
        functions.shrink_to_fit();
        self.names.shrink_to_fit();
        Self { functions, ..self }
    }

    fn name(&self, symbol: &Symbol) -> &[u8] {
        let rest = &self.names[symbol.name as usize..];
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }

    /// The start of the function that holds `address`, and its name. Code that no symbol covers
    /// never gets its neighbour's.
    pub fn function_at(&self, address: u64) -> Option<(u64, &[u8])> {
        let after = self.functions.partition_point(|symbol| symbol.address <= address);
        let symbol = self.functions[..after].last()?;
        let covers = address - symbol.address < u64::from(symbol.size.max(1));
        covers.then(|| (symbol.address, self.name(symbol)))
    }
}

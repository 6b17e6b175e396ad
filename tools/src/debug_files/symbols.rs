//! The functions in the symbol tables of one build.

use ljprof_core::event::Text;
use object::{Object, ObjectSymbol, SymbolKind};

use super::search::Elf;

pub struct Symbol {
    pub address: u64,
    pub name: Text,
    size: u64,
    is_global: bool,
}

/// By address. Dynamic symbols are left out, since the host has always seen those.
pub struct Symbols(Vec<Symbol>);

impl Symbols {
    pub fn new<'a>(files: impl Iterator<Item = Elf<'a>>) -> Self {
        let mut symbols = Vec::new();
        for file in files {
            let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
            symbols.extend(functions.filter(|symbol| !symbol.is_undefined()).filter_map(
                |symbol| {
                    let name = symbol.name_bytes().ok().filter(|name| !name.is_empty())?.into();
                    let (address, size) = (symbol.address(), symbol.size());
                    Some(Symbol { address, name, size, is_global: symbol.is_global() })
                },
            ));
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

//! Finds each LuaJIT in the process, and has it probed. Runs on the host's threads.

use std::sync::Arc;

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use ljprof_core::notes::Fact;
use rustc_hash::FxHashMap;

use super::entries;
use super::verdict::{decline, note};
use crate::hooks::state::Hooks;
use crate::registry::lua_api::Api;
use crate::registry::objects::Loaded;
use crate::registry::runtimes;
use crate::sys::elf::debug_file::debug_file;
use crate::sys::elf::file::ElfFile;
use crate::sys::log;

type Symbols = FxHashMap<Vec<u8>, u64>;

fn complete_api(symbols: &Symbols) -> Result<Api, &'static str> {
    Api::find(symbols)
        .and_then(|api| if api.libraries.is_some() { Ok(api) } else { Err("luaL_openlibs") })
}

/// The functions whose names begin as Lua's do, and the last table that it took to find its API.
fn lua_symbols(object: &Loaded, own: &ElfFile) -> Option<(Symbols, &'static str)> {
    let (mut symbols, mut found_in) = (Symbols::default(), None);
    let mut search = |elf: &ElfFile, kind, table_name| {
        let table = elf.table(kind).filter(|table| table.mentions(b"lua_gettop\0"))?;
        let names: FxHashMap<_, _> = table.names_from(b"lua").into_iter().collect();
        for symbol in table.functions() {
            if let Some(name) = names.get(&symbol.name) {
                symbols.entry(name.clone()).or_insert(object.bias + symbol.address);
                found_in = Some(table_name);
            }
        }
        complete_api(&symbols).ok().map(drop)
    };
    let exported = own.may_export("lua_gettop").then(|| search(own, SHT_DYNSYM, ".dynsym"));
    exported.flatten().or_else(|| match own.table(SHT_SYMTAB) {
        Some(_) => search(own, SHT_SYMTAB, ".symtab"),
        None => search(&debug_file(object.file, Some(own))?, SHT_SYMTAB, "its debug file"),
    });
    let table = found_in.filter(|_| symbols.contains_key(&b"lua_gettop"[..]))?;
    Some((symbols, table))
}

/// Hooks the LuaJIT in a newly loaded object, if it holds one.
pub fn inspect(object: &Arc<Loaded>, elf: &ElfFile, hooks: &Hooks) {
    let Some((symbols, table)) = lua_symbols(object, elf) else { return };
    let path = object.file.path.display();
    if !symbols.keys().any(|name| name.starts_with(b"luaJIT_")) {
        note(object, Fact::OtherLua);
        return log::debug!("{path} holds a Lua that is not LuaJIT");
    }
    hooks.listener.luajit_found();
    log::debug!("found LuaJIT in {path}, through {table}");
    note(object, Fact::Found { table: table.into() });
    let api = complete_api(&symbols).map_err(|name| {
        note(object, Fact::Lacks { symbol: name.into() });
        format!("it does not show the symbol {name}")
    });
    if let Err(reason) = api.and_then(|api| entries::install(runtimes::add(object, api)?, hooks)) {
        decline(object, reason);
    }
}

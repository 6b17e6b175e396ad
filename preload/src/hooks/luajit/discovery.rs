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
use crate::sys::elf::file::ElfFile;
use crate::sys::log;

/// Hooks the LuaJIT in a newly loaded object, if it holds one.
pub fn inspect(object: &Arc<Loaded>, hooks: &Hooks) {
    let Some(elf) = ElfFile::of(object.file) else { return };
    let path = object.file.path.display();
    let mut symbols = FxHashMap::default();
    let mut found_in = None;
    for (kind, table_name) in [(SHT_DYNSYM, ".dynsym"), (SHT_SYMTAB, ".symtab")] {
        let table = elf.table(kind).filter(|_| Api::find(&symbols).is_err());
        let Some(table) = table.filter(|table| table.mentions(b"lua_gettop\0")) else { continue };
        let names: FxHashMap<_, _> = table.names_from(b"lua").into_iter().collect();
        for symbol in table.functions() {
            if let Some(name) = names.get(&symbol.name) {
                symbols.entry(name.clone()).or_insert(object.bias + symbol.address);
                found_in = Some(table_name);
            }
        }
    }
    let Some(table) = found_in.filter(|_| symbols.contains_key(&b"lua_gettop"[..])) else { return };
    if !symbols.keys().any(|name| name.starts_with(b"luaJIT_")) {
        note(object, Fact::OtherLua);
        return log::debug!("{path} holds a Lua that is not LuaJIT");
    }
    hooks.listener.luajit_found();
    log::debug!("found LuaJIT in {path}, through {table}");
    note(object, Fact::Found { table: table.into() });
    let api = Api::find(&symbols).map_err(|name| {
        note(object, Fact::Lacks { symbol: name.into() });
        format!("it does not show the symbol {name}")
    });
    if let Err(reason) = api.and_then(|api| entries::install(runtimes::add(object, api)?, hooks)) {
        decline(object, reason);
    }
}

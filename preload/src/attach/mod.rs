//! Gets into each LuaJIT in the process. Runs on the host's threads.

pub mod api;
mod compiler;
mod hooks;
mod patch;
mod probe;

use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use ljprof_core::event::Text;
use ljprof_core::luajit::layout::{Compiler, Layout};
use ljprof_core::notes::Fact;
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use self::api::Api;
use crate::objects::elf::ElfFile;
use crate::objects::loaded::Loaded;
use crate::{log, process};

/// One copy of LuaJIT.
pub struct Runtime {
    pub object: Arc<Loaded>,
    pub api: Api,
    /// `None` inside when the probe has declined it.
    build: OnceCell<Option<BuildInfo>>,
}

/// What the probe learns.
pub struct BuildInfo {
    pub layout: Layout,
    /// `None` when traces cannot be tied to their lines.
    pub compiler: Option<Compiler>,
    pub version: Text,
    /// By the VM's number for each.
    pub builtins: FxHashMap<u8, Text>,
    /// Those written in Lua, by chunk name.
    pub lua_builtins: FxHashMap<Box<[u8]>, Text>,
    /// Whether all code comes in through `lua_loadx`, which a compiler may have inlined.
    pub shows_loads: bool,
}

static RUNTIMES: [AtomicPtr<Runtime>; 8] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 8];

/// Signal-safe.
#[inline]
pub fn runtimes() -> impl Iterator<Item = &'static Runtime> {
    // SAFETY: a runtime is never freed.
    RUNTIMES.iter().filter_map(|runtime| unsafe { runtime.load(SeqCst).as_ref() })
}

pub fn forget_unloaded(objects: &[Arc<Loaded>]) {
    for runtime in runtimes() {
        if !objects.iter().any(|object| Arc::ptr_eq(object, &runtime.object)) {
            replace(runtime, std::ptr::null());
        }
    }
}

fn replace(old: *const Runtime, new: *const Runtime) -> bool {
    let (old, new) = (old.cast_mut(), new.cast_mut());
    RUNTIMES.iter().any(|slot| slot.compare_exchange(old, new, SeqCst, SeqCst).is_ok())
}

/// Hooks the LuaJIT in a newly loaded object, if it holds one.
pub fn inspect(object: &Arc<Loaded>) {
    let Some(elf) = ElfFile::of(object.file) else { return };
    let path = object.file.path.display();
    let mut symbols = FxHashMap::default();
    let mut found_in = None;
    for (table, table_name) in [(SHT_DYNSYM, ".dynsym"), (SHT_SYMTAB, ".symtab")] {
        if !elf.mentions(table, b"lua_gettop\0") || Api::find(&symbols).is_ok() {
            continue;
        }
        for symbol in
            elf.functions(table).filter(|symbol| elf.name_starts_with(symbol.name, b"lua"))
        {
            symbols.entry(elf.name(symbol.name)).or_insert(object.bias + symbol.address);
            found_in = Some(table_name);
        }
    }
    let Some(table) = found_in.filter(|_| symbols.contains_key(&b"lua_gettop"[..])) else { return };
    if !symbols.keys().any(|name| name.starts_with(b"luaJIT_")) {
        note(object, Fact::OtherLua);
        return log::debug!("{path} holds a Lua that is not LuaJIT");
    }
    process::on_luajit_found();
    log::debug!("found LuaJIT in {path}, through {table}");
    note(object, Fact::Found { table: table.into() });
    let api = Api::find(&symbols).map_err(|name| {
        note(object, Fact::Lacks { symbol: name.into() });
        format!("it does not show the symbol {name}")
    });
    if let Err(reason) = api.and_then(|api| hook(object, api)) {
        decline(object, reason);
    }
}

fn note(object: &Loaded, fact: Fact) {
    process::note([(&*object.file.path, fact)]);
}

fn decline(object: &Loaded, reason: String) {
    log::warn!("cannot profile the LuaJIT in {}: {reason}", object.file.path.display());
    note(object, Fact::Declined { reason });
}

fn hook(object: &Arc<Loaded>, api: Api) -> Result<(), String> {
    let runtime =
        Box::leak(Box::new(Runtime { object: object.clone(), api, build: OnceCell::new() }));
    if !replace(std::ptr::null(), runtime) {
        return Err(format!("the process already has {} others", RUNTIMES.len()));
    }
    hooks::install(runtime)
}

impl BuildInfo {
    fn as_fact(&self) -> Fact {
        Fact::Checked {
            version: String::from_utf8_lossy(&self.version).into(),
            gc64: self.layout.objects.gc64,
            jit: self.layout.global.traces.is_some(),
            lines_in_traces: self.compiler.is_some(),
        }
    }

    fn log(&self) {
        let Layout { objects, strings, global, .. } = &self.layout;
        let yes = |fact: bool| if fact { "yes" } else { "no" };
        log::debug!(
            "stacks check out in {}; GC64: {}; JIT: {}; lines in traces: {}",
            self.version.escape_ascii(),
            yes(objects.gc64),
            yes(global.traces.is_some()),
            yes(self.compiler.is_some()),
        );
        log::debug!(
            "layout: vmstate {}, cur_L {}, jit_base {}, string header {}, C state {}",
            global.vmstate,
            global.current_thread,
            global.jit_base,
            strings.header,
            global.c_state,
        );
    }
}

impl Runtime {
    /// Signal-safe.
    #[inline]
    pub fn known(&self) -> Option<&BuildInfo> {
        self.build.get()?.as_ref()
    }

    /// Runs the probe, the first time.
    fn learn(&'static self) -> Option<&'static BuildInfo> {
        let learn = || match probe::run(self) {
            Ok(build) => {
                build.log();
                note(&self.object, build.as_fact());
                Some(build)
            }
            Err(reason) => {
                decline(&self.object, reason);
                None
            }
        };
        self.build.get_or_init(learn).as_ref()
    }
}

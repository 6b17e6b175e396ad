//! Offers `misc` and our modules to a VM, and gives way to any of the host's own.

use std::ffi::c_int;

use super::call::{Call, GLOBALS, REGISTRY, Type, c_function};
use super::{misc, parser, recorder};
use crate::registry::lua_api::{CFunction, State};
use crate::registry::vms::Vm;
use crate::sys::process;

/// Keys of the registry.
const MISC: &str = "ljprof.misc";
const PARSER: &str = "ljprof.parser";

const MISC_MODULES: [&str; 3] = ["misc", "misc.memprof", "misc.sysprof"];
const PARSER_MODULES: [&str; 8] = [
    "memprof",
    "memprof.humanize",
    "memprof.parse",
    "memprof.process",
    "sysprof",
    "sysprof.parse",
    "utils.bufread",
    "utils.symtab",
];

static SEARCH: CFunction = c_function!(search);

/// Follows `luaL_openlibs`. A VM that is out of memory goes without.
pub fn install(vm: &Vm, state: State, is_late: bool) {
    if process::settings().is_some_and(|settings| !settings.modules) {
        return;
    }
    let (api, Some(stack)) = (&vm.runtime.api, &vm.runtime.api.stack) else { return };
    // SAFETY: the host has just used this state, and its stack is left as it was.
    unsafe {
        let top = (stack.get_top)(state);
        let register =
            if is_late { c_function!(register_late) } else { c_function!(register_early) };
        (api.protected_c_call)(state, register, std::ptr::null_mut());
        (stack.set_top)(state, top);
    }
}

fn register_early(call: Call) -> c_int {
    register(call, true)
}

/// A sandbox has by now removed the globals that it fears.
fn register_late(call: Call) -> c_int {
    register(call, false)
}

fn register(call: Call, is_global: bool) -> c_int {
    let loaded = call.field(REGISTRY, "_LOADED");
    if [GLOBALS, loaded].iter().all(|&table| call.type_of(call.field(table, "misc")) == Type::Nil) {
        let misc = misc::push(call);
        call.set_field(REGISTRY, MISC, || call.push_copy(misc));
        if is_global {
            call.set_field(GLOBALS, "misc", || call.push_copy(misc));
        }
    }
    // Last, and not in `package.preload`, so that any other module of one of our names wins.
    if let Some(loaders) = loaders(call) {
        call.push_function(SEARCH);
        call.append(loaders);
    }
    // Tarantool 3 writes over that loader. It has the other modules itself.
    let preload = call.field(call.field(loaded, "package"), "preload");
    if call.type_of(preload) == Type::Table {
        call.set_field(preload, "ljprof", || call.push_function(c_function!(open_recorder)));
    }
    0
}

/// As `luaopen_ljprof`.
pub static OPEN_MODULE: CFunction = c_function!(open_module);

fn open_module(call: Call) -> c_int {
    recorder::push(call);
    1
}

fn open_recorder(call: Call) -> c_int {
    // The first loader is the one that has found us.
    if loaders(call).is_some_and(|loaders| ask_loaders_after(call, loaders, 1)) {
        call.push_copy(1);
        call.call(1);
    } else {
        recorder::push(call);
    }
    1
}

fn loaders(call: Call) -> Option<c_int> {
    let package = call.field(call.field(REGISTRY, "_LOADED"), "package");
    Some(call.field(package, "loaders")).filter(|&loaders| call.type_of(loaders) == Type::Table)
}

fn is_among(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|known| known.as_bytes() == name)
}

/// Our entry in `package.loaders`. It adds nothing to the message for a module that is not found.
fn search(call: Call) -> c_int {
    let name = call.text(1);
    let is_offered = is_among(&PARSER_MODULES, name)
        || is_among(&MISC_MODULES, name) && call.type_of(call.field(REGISTRY, MISC)) == Type::Table;
    if is_offered && !ask_later_loaders(call) {
        call.push_function(c_function!(open));
    }
    is_offered.into()
}

/// Leaves on the stack what a loader that was added after ours has found, if one has.
fn ask_later_loaders(call: Call) -> bool {
    let Some(loaders) = loaders(call) else { return false };
    let is_ours = |&position: &c_int| {
        call.set_top(loaders);
        call.push_element(loaders, position);
        call.is_function(-1, SEARCH)
    };
    let ours = (1..=call.length(loaders)).rfind(is_ours);
    ours.is_some_and(|ours| ask_loaders_after(call, loaders, ours))
}

fn ask_loaders_after(call: Call, loaders: c_int, skipped: c_int) -> bool {
    (skipped + 1..=call.length(loaders)).any(|position| {
        call.set_top(loaders);
        call.push_element(loaders, position);
        call.push_copy(1);
        call.call(1);
        call.type_of(-1) == Type::Function
    })
}

fn open(call: Call) -> c_int {
    match std::str::from_utf8(call.text(1)).unwrap_or_default() {
        "misc" => call.field(REGISTRY, MISC),
        name => match name.strip_prefix("misc.") {
            Some(part) => call.field(call.field(REGISTRY, MISC), part),
            None => call.field(parser_modules(call), name),
        },
    };
    1
}

fn parser_modules(call: Call) -> c_int {
    if call.type_of(call.field(REGISTRY, PARSER)) == Type::Nil {
        call.set_field(REGISTRY, PARSER, || parser::push(call));
    }
    call.field(REGISTRY, PARSER)
}

//! Turns addresses into native functions, and tells LuaJIT's plumbing from the host's work.
//! Runs on the pipeline's thread.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use ljprof_core::event::{Function, Object, Role, Text};
use rustc_hash::FxHashMap;

use crate::sys::elf::identity::ObjectFile;
use crate::sys::elf::symbols::Symbols;

/// An address in a loaded object.
pub struct Whereabouts {
    pub file: &'static ObjectFile,
    pub bias: u64,
    pub address: u64,
    /// Where the unwind tables say that its function starts, or else `address`.
    pub start: u64,
    /// If the object holds a LuaJIT. It is empty until that has been probed.
    pub interpreter: Option<Range<u64>>,
}

/// The symbols of the files that stacks have passed through.
#[derive(Default)]
pub struct Natives(FxHashMap<usize, (Symbols, Arc<Object>)>);

/// What a native function is to LuaJIT. In a static host, the two share one file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Elsewhere,
    /// In LuaJIT's file: either one of its static functions, or the host's.
    Named,
    Unnamed,
    Api,
    /// Known to be LuaJIT's, and no news to anyone.
    Internal,
    /// Where the FFI calls out.
    Gateway,
}

/// Whose code a frame is, which says whose its callees are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    /// Lua code or the API, which can call either.
    Border,
    Vm,
}

impl Kind {
    pub fn called_from(self, caller: Side) -> (Role, Side) {
        match (self, caller) {
            (Self::Gateway, _) => (Role::Plumbing, Side::Host),
            (Self::Elsewhere, _)
            | (Self::Named, Side::Host | Side::Border)
            | (Self::Unnamed, Side::Host) => (Role::Plain, Side::Host),
            (Self::Api, Side::Host) => (Role::Plain, Side::Border),
            (Self::Api, Side::Border) => (Role::Plumbing, Side::Border),
            _ => (Role::Plumbing, Side::Vm),
        }
    }
}

impl Natives {
    /// The function at `address`, the distance into it, and its kind.
    pub fn resolve(&mut self, place: Whereabouts, lua_name: Text) -> (Function, u32, Kind) {
        let Whereabouts { file, bias, address, start, interpreter } = place;
        let describe = || {
            let (path, build_id) =
                (file.path.as_os_str().as_bytes().into(), file.build_id[..].into());
            Arc::new(Object { path, build_id, bias })
        };
        let key = std::ptr::from_ref(file) as usize;
        let (symbols, object) =
            self.0.entry(key).or_insert_with(|| (Symbols::load(file, bias), describe()));
        if object.bias != bias {
            *object = describe();
        }
        let (offset, name) = symbols.function_at(address - bias).unwrap_or((start - bias, b""));
        let lua_name = if name.is_empty() { lua_name } else { Text::default() };
        let function =
            Function::Native { name: name.into(), object: object.clone(), offset, lua_name };
        let kind = interpreter.map_or(Kind::Elsewhere, |code| kind(code, bias + offset, name));
        (function, (address - bias - offset) as u32, kind)
    }
}

/// Whether the two are one piece of machine code, whatever Lua calls it.
pub fn is_same_code(one: &Function, other: &Function) -> bool {
    match (one, other) {
        (
            Function::Native { object: a, offset: at_a, .. },
            Function::Native { object: b, offset: at_b, .. },
        ) => at_a == at_b && a == b,
        _ => false,
    }
}

fn kind(interpreter: Range<u64>, start: u64, name: &[u8]) -> Kind {
    match name {
        _ if interpreter.contains(&start) => Kind::Internal,
        // It follows the interpreter, with an unwind entry of its own.
        _ if interpreter.end == start => Kind::Gateway,
        b"" => Kind::Unnamed,
        b"lua_call" | b"lua_pcall" | b"lua_cpcall" | b"lua_resume" | [b'l', b'j', b'_', ..] => {
            Kind::Internal
        }
        _ if name.starts_with(b"lua_") || name.starts_with(b"luaL_") => Kind::Api,
        _ => Kind::Named,
    }
}

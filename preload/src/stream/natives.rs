//! Turns addresses into native functions, and tells LuaJIT's plumbing from the host's work.
//! Runs on the collector's thread.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use ljprof_core::event::{Function, Object, Role};
use rustc_hash::FxHashMap;

use crate::attach;
use crate::objects::loaded::File;
use crate::objects::symbols::Symbols;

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
    pub fn resolve(
        &mut self,
        file: &'static File,
        bias: u64,
        address: u64,
    ) -> (Function, u32, Kind) {
        let describe = || {
            let (path, build_id) =
                (file.path.as_os_str().as_bytes().into(), file.build_id[..].into());
            Arc::new(Object { path, build_id, bias })
        };
        let key = std::ptr::from_ref(file) as usize;
        let (symbols, object) =
            self.0.entry(key).or_insert_with(|| (Symbols::load(file), describe()));
        if object.bias != bias {
            *object = describe();
        }
        let (offset, name) = symbols.function_at(address - bias);
        let function = Function::Native { name: name.into(), object: object.clone(), offset };
        (function, (address - bias - offset) as u32, kind(file, bias + offset, name))
    }
}

fn kind(file: &File, start: u64, name: &[u8]) -> Kind {
    let Some(runtime) = attach::runtimes().find(|runtime| std::ptr::eq(runtime.object.file, file))
    else {
        return Kind::Elsewhere;
    };
    let interpreter = runtime.known().map_or(0..0, |known| known.layout.interpreter.clone());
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

//! The numbers and names that the encoders and the parser share.

use crate::event::{Marker, VmState};

/// Three letters, a version and three spare bytes.
pub type Header = [u8; 7];

pub const SYMBOLS_HEADER: Header = *b"ljs\x03\0\0\0";
pub const MEMORY_HEADER: Header = *b"ljm\x03\0\0\0";
pub const CPU_HEADER: Header = *b"ljp\x02\0\0\0";

/// Ends the symbol table, a stream, or a Lua stack.
pub const END: u8 = 0x80;

/// In order of their bytes in the symbol table.
#[derive(Clone, Copy)]
pub enum SymbolKind {
    Lua,
    Native,
    Trace,
}

impl SymbolKind {
    /// `events` are a stream's bytes for the three kinds.
    pub fn of_event(events: [u8; 3], byte: u8) -> Option<Self> {
        let place = events.iter().position(|&event| event == byte)?;
        Some([Self::Lua, Self::Native, Self::Trace][place])
    }
}

/// A memory event's byte is one kind and one source.
pub mod memory {
    pub const SYMBOL: u8 = 0;
    pub const ALLOC: u8 = 1;
    pub const FREE: u8 = 2;
    pub const REALLOC: u8 = 3;

    pub const INTERNAL: u8 = 1 << 2;
    pub const LUA: u8 = 2 << 2;
    pub const NATIVE: u8 = 3 << 2;
    pub const TRACE: u8 = 4 << 2;

    /// By `SymbolKind`.
    pub const SYMBOLS: [u8; 3] = [SYMBOL | LUA, SYMBOL | NATIVE, SYMBOL | TRACE];
}

pub mod cpu {
    /// By `SymbolKind`. Lower bytes are VM states.
    pub const SYMBOLS: [u8; 3] = [10, 11, 12];

    pub const LUA_FRAME: u8 = 1;
    pub const NATIVE_FRAME: u8 = 2;
    pub const BUILTIN_FRAME: u8 = 3;
}

/// The symbol that our own files put in a host stack where Lua frames belong.
pub const INTERPRETER: &[u8] = b"[interpreter]";

/// Where frames are missing, our own files put a symbol with the text of one of these.
pub const GAPS: [Marker; 3] = [Marker::Truncated, Marker::Unknown, Marker::Folded];

/// A state's place among Tarantool's ten. The host's own code is C code, with no Lua stack.
pub fn state_number(state: VmState) -> u8 {
    match state {
        VmState::Host | VmState::Profiler => VmState::CFunction as u8,
        state => state as u8,
    }
}

/// Whether a sample in this state carries a Lua stack.
pub fn has_lua_stack(state: VmState) -> bool {
    use VmState::{CFunction, FastFunction, Host, LuaFunction};
    matches!(state, LuaFunction | FastFunction | CFunction | Host)
}

//! The host's own Lua API, called by address.

use std::ffi::{c_char, c_int, c_void};

use rustc_hash::FxHashMap;

/// A `lua_State *`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct State(*mut c_void);

impl State {
    pub fn at(address: u64) -> Self {
        Self(address as _)
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }
}

pub type CFunction = unsafe extern "C-unwind" fn(State) -> c_int;
pub type Allocator =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, usize, usize) -> *mut c_void;

type Symbols = FxHashMap<Vec<u8>, u64>;

macro_rules! api {
    (
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$note:meta])* $extra:ident: $type:ty = $find:expr,)* }
        $($field:ident = $symbol:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*
    ) => {
        $(#[$doc])*
        pub struct $name {
            $($(#[$note])* pub $extra: $type,)*
            $(pub $field: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
        }

        impl $name {
            /// Fails with the name of a symbol that is missing.
            pub fn find(symbols: &Symbols) -> Result<Self, &'static str> {
                Ok(Self {$($extra: $find(symbols),)* $(
                    $field: {
                        type Function = unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?;
                        let address = *symbols.get($symbol.as_bytes()).ok_or($symbol)?;
                        // SAFETY: Lua 5.1 gives the function of this name this type.
                        unsafe { std::mem::transmute::<u64, Function>(address) }
                    },
                )*})
            }
        }
    };
}

api! {
    /// What profiling needs.
    struct Api {
        /// A host that lacks any of it is still profiled.
        stack: Option<StackApi> = |symbols| StackApi::find(symbols).ok(),
        /// `None` if not even the base library shows.
        libraries: Option<Libraries> = Libraries::find,
        hooks: Option<HookApi> = |symbols| HookApi::find(symbols).ok(),
/// The entry of `lua_newstate`.
        new_custom_state: Option<u64> = |symbols: &Symbols| symbols.get(&b"lua_newstate"[..]).copied(),
        /// Those of `lua_newthread` and `lua_gc`.
        new_coroutine: Option<u64> = |symbols: &Symbols| symbols.get(&b"lua_newthread"[..]).copied(),
        collect: Option<u64> = |symbols: &Symbols| symbols.get(&b"lua_gc"[..]).copied(),
    }
    new_state = "luaL_newstate": fn() -> State;
    close = "lua_close": fn(State);
    load = "lua_loadx": fn(State, *const c_void, *mut c_void, *const c_char, *const c_char) -> c_int;
    load_buffer = "luaL_loadbuffer": fn(State, *const u8, usize, *const c_char) -> c_int;
    call = "lua_call": fn(State, c_int, c_int);
    protected_call = "lua_pcall": fn(State, c_int, c_int, c_int) -> c_int;
    protected_c_call = "lua_cpcall": fn(State, CFunction, *mut c_void) -> c_int;
    resume = "lua_resume": fn(State, c_int) -> c_int;
    get_allocator = "lua_getallocf": fn(State, *mut *mut c_void) -> Allocator;
    set_allocator = "lua_setallocf": fn(State, Allocator, *mut c_void);
    push_closure = "lua_pushcclosure": fn(State, CFunction, c_int);
    to_string = "lua_tolstring": fn(State, c_int, *mut usize) -> *const u8;
    to_pointer = "lua_topointer": fn(State, c_int) -> *const c_void;
}

api! {
    /// What only our Lua modules need.
    struct StackApi {}
    get_top = "lua_gettop": fn(State) -> c_int;
    set_top = "lua_settop": fn(State, c_int);
    check_stack = "luaL_checkstack": fn(State, c_int, *const c_char);
    type_of = "lua_type": fn(State, c_int) -> c_int;
    check_type = "luaL_checktype": fn(State, c_int, c_int);
    optional_string = "luaL_optlstring": fn(State, c_int, *const c_char, *mut usize) -> *const u8;
    to_number = "lua_tonumber": fn(State, c_int) -> f64;
    to_boolean = "lua_toboolean": fn(State, c_int) -> c_int;
    to_c_function = "lua_tocfunction": fn(State, c_int) -> usize;
    length = "lua_objlen": fn(State, c_int) -> usize;
    push_nil = "lua_pushnil": fn(State);
    push_boolean = "lua_pushboolean": fn(State, c_int);
    push_number = "lua_pushnumber": fn(State, f64);
    push_string = "lua_pushlstring": fn(State, *const u8, usize);
    push_value = "lua_pushvalue": fn(State, c_int);
    create_table = "lua_createtable": fn(State, c_int, c_int);
    raw_get = "lua_rawget": fn(State, c_int);
    raw_set = "lua_rawset": fn(State, c_int);
    raw_get_element = "lua_rawgeti": fn(State, c_int, c_int);
    raw_set_element = "lua_rawseti": fn(State, c_int, c_int);
    next = "lua_next": fn(State, c_int) -> c_int;
    error = "lua_error": fn(State) -> c_int;
}

api! {
    /// What dropping a VM's traces needs.
    struct HookApi {}
    get_mask = "lua_gethookmask": fn(State) -> c_int;
    set = "lua_sethook": fn(State, Option<unsafe extern "C-unwind" fn(State)>, c_int, c_int) -> c_int;
    set_mode = "luaJIT_setmode": fn(State, c_int, c_int) -> c_int;
}

api! {
    /// What stands in for the debug library.
    struct DebugApi {}
    get_stack = "lua_getstack": fn(State, c_int, *mut Activation) -> c_int;
    get_info = "lua_getinfo": fn(State, *const c_char, *mut Activation) -> c_int;
}

/// A `lua_Debug`.
#[derive(Default)]
#[repr(C)]
pub struct Activation {
    event_and_texts: [usize; 5],
    pub line: c_int,
    /// More than any LuaJIT has.
    rest: [usize; 20],
}

/// The standard libraries that the host has been linked with.
pub enum Libraries {
    /// `luaL_openlibs`.
    All(unsafe extern "C-unwind" fn(State)),
    /// A static host that opens its own choice has only those.
    Some {
        /// Each one's `luaopen_` function, by its name.
        openers: Vec<(&'static str, CFunction)>,
        debug: DebugApi,
        /// Such as `2.1.0.beta3`.
        version: Vec<u8>,
    },
}

impl Libraries {
    fn find(symbols: &Symbols) -> Option<Self> {
        if let Some(&address) = symbols.get(&b"luaL_openlibs"[..]) {
            // SAFETY: Lua 5.1 gives the function of this name this type.
            return Some(Self::All(unsafe {
                std::mem::transmute::<u64, unsafe extern "C-unwind" fn(State)>(address)
            }));
        }
        let names = [
            "base", "package", "table", "io", "os", "string", "math", "debug", "bit", "jit", "ffi",
        ];
        let openers: Vec<_> = names
            .into_iter()
            .filter_map(|name| {
                let address = *symbols.get(format!("luaopen_{name}").as_bytes())?;
                // SAFETY: each library is opened by a function of this type.
                Some((name, unsafe { std::mem::transmute::<u64, CFunction>(address) }))
            })
            .collect();
        let version = symbols.keys().find_map(|name| name.strip_prefix(b"luaJIT_version_"));
        let debug = DebugApi::find(symbols).ok()?;
        let version = version
            .unwrap_or(b"2_1")
            .iter()
            .map(|&byte| if byte == b'_' { b'.' } else { byte })
            .collect();
        let is_enough = openers.first()?.0 == "base" && StackApi::find(symbols).is_ok();
        is_enough.then_some(Self::Some { openers, debug, version })
    }
}

impl Api {
    /// The string at `index`, or an empty one for what is neither a string nor a number.
    ///
    /// # Safety
    /// The state must be live, and the value must stay on its stack while the result is used.
    pub unsafe fn string<'a>(&self, state: State, index: c_int) -> &'a [u8] {
        let mut length = 0;
        // SAFETY: the caller vouches for the state, and Lua for the bytes.
        unsafe {
            let bytes = (self.to_string)(state, index, &mut length);
            if bytes.is_null() { &[] } else { std::slice::from_raw_parts(bytes, length) }
        }
    }

    /// # Safety
    /// The state must be live.
    pub unsafe fn allocator(&self, state: State) -> (Allocator, *mut c_void) {
        let mut data = std::ptr::null_mut();
        // SAFETY: the caller vouches for the state.
        (unsafe { (self.get_allocator)(state, &mut data) }, data)
    }
}

//! One call from Lua to a function of ours: its arguments and its results.
//! Runs on the host's stack, where any method can raise a Lua error, so nothing here has a `Drop`.

use std::ffi::c_int;
use std::mem::ManuallyDrop;

use crate::registry::lua_api::{CFunction, StackApi, State};
use crate::registry::vms::{self, Vm};
use crate::sources::threads;

pub const REGISTRY: c_int = -10000;
pub const GLOBALS: c_int = -10002;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// Or no value at all.
    Nil,
    Number,
    String,
    Table,
    Function,
    Other,
}

/// A result, made on our own stack.
pub enum Value {
    Nil,
    Boolean(bool),
    Number(f64),
    Text(Vec<u8>),
    Table(Vec<(Value, Value)>),
}

impl Value {
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Table(fields.into_iter().map(|(name, value)| (Self::text(name), value)).collect())
    }

    pub fn list(values: impl IntoIterator<Item = Value>) -> Self {
        Self::Table((1_u64..).map(Self::from).zip(values).collect())
    }

    /// Lua's usual three results.
    pub fn failure(message: impl AsRef<[u8]>, errno: c_int) -> Vec<Self> {
        vec![Self::Nil, Self::text(message), Self::Number(errno.into())]
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number as f64)
    }
}

/// Indices and the room on the stack follow the rules of Lua's API, which its users in this folder
/// keep. A C function starts with room for 20 values.
#[derive(Clone, Copy)]
pub struct Call {
    state: State,
    api: &'static StackApi,
    pub vm: &'static Vm,
}

/// Calls the API on the call's state.
macro_rules! lua {
    ($call:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the state is running a C function of ours, which holds nothing to drop.
        unsafe { ($call.api.$function)($call.state, $($argument),*) }
    };
}

/// Makes a `lua_CFunction` of a `fn(Call) -> c_int`.
macro_rules! c_function {
    ($function:path) => {{
        unsafe extern "C-unwind" fn entry(
            state: $crate::registry::lua_api::State,
        ) -> std::ffi::c_int {
            // SAFETY: Lua is calling us with this state.
            unsafe { $crate::api::lua::call::Call::new(state) }.map_or(0, $function)
        }
        entry as $crate::registry::lua_api::CFunction
    }};
}

pub(super) use c_function;

impl Call {
    /// # Safety
    /// Lua must be running a C function of ours with this state, for as long as the result is used.
    pub unsafe fn new(state: State) -> Option<Self> {
        // SAFETY: the state is live.
        let vm = unsafe { vms::of_state(state) }?;
        Some(Self { state, api: vm.runtime.api.stack.as_ref()?, vm })
    }

    pub fn top(self) -> c_int {
        lua!(self.get_top())
    }

    pub fn set_top(self, index: c_int) {
        lua!(self.set_top(index));
    }

    pub fn reserve(self, count: c_int) {
        lua!(self.check_stack(count, c"ljprof".as_ptr()));
    }

    pub fn type_of(self, index: c_int) -> Type {
        match lua!(self.type_of(index)) {
            ..=0 => Type::Nil,
            3 => Type::Number,
            4 => Type::String,
            5 => Type::Table,
            6 => Type::Function,
            _ => Type::Other,
        }
    }

    /// Whether the argument is a table. It raises an error unless it is that or nil.
    pub fn optional_table(self, index: c_int) -> bool {
        let is_given = self.type_of(index) != Type::Nil;
        if is_given {
            lua!(self.check_type(index, 5));
        }
        is_given
    }

    /// Raises an error unless the argument is a string, a number or nil.
    pub fn optional_text(&self, index: c_int) -> Option<&[u8]> {
        let bytes = lua!(self.optional_string(index, std::ptr::null(), std::ptr::null_mut()));
        (!bytes.is_null()).then(|| self.text(index))
    }

    /// Empty for what is neither a string nor a number. The value must stay on the stack.
    pub fn text(&self, index: c_int) -> &[u8] {
        // SAFETY: the state is live, and the caller keeps the value.
        unsafe { self.vm.runtime.api.string(self.state, index) }
    }

    pub fn number(self, index: c_int) -> f64 {
        lua!(self.to_number(index))
    }

    pub fn length(self, index: c_int) -> c_int {
        lua!(self.length(index)) as c_int
    }

    pub fn is_true(self, index: c_int) -> bool {
        lua!(self.to_boolean(index)) != 0
    }

    pub fn address_of(self, index: c_int) -> u64 {
        // SAFETY: as in `lua!`.
        unsafe { (self.vm.runtime.api.to_pointer)(self.state, index) as u64 }
    }

    pub fn is_function(self, index: c_int, function: CFunction) -> bool {
        lua!(self.to_c_function(index)) == function as usize
    }

    pub fn push_copy(self, index: c_int) {
        lua!(self.push_value(index));
    }

    pub fn push_text(self, text: &[u8]) {
        lua!(self.push_string(text.as_ptr(), text.len()));
    }

    /// Gives the table's index.
    pub fn push_table(self, fields: usize) -> c_int {
        lua!(self.create_table(0, fields as c_int));
        self.top()
    }

    pub fn push_function(self, function: CFunction) {
        // SAFETY: as in `lua!`.
        unsafe { (self.vm.runtime.api.push_closure)(self.state, function, 0) };
    }

    /// Pushes the chunk, or raises the error.
    pub fn push_chunk(self, source: &str, name: &std::ffi::CStr) {
        let load = self.vm.runtime.api.load_buffer;
        // SAFETY: as in `lua!`.
        if unsafe { load(self.state, source.as_ptr(), source.len(), name.as_ptr()) } != 0 {
            lua!(self.error());
        }
    }

    /// Calls the function below the arguments, for one result.
    pub fn call(self, arguments: c_int) {
        // SAFETY: as in `lua!`.
        unsafe { (self.vm.runtime.api.call)(self.state, arguments, 1) };
    }

    /// Pushes a field, and gives its index. It is nil if `table`, which is not counted from the
    /// top, is no table. No metamethod runs, so a strict mode has no say.
    pub fn field(self, table: c_int, name: &str) -> c_int {
        if self.type_of(table) == Type::Table {
            self.push_text(name.as_bytes());
            lua!(self.raw_get(table));
        } else {
            lua!(self.push_nil());
        }
        self.top()
    }

    /// As `field`, for a small table. It allocates nothing, not even the name.
    pub fn find_field(self, table: c_int, name: &str) -> c_int {
        lua!(self.push_nil());
        while self.next(table) {
            if self.type_of(-2) == Type::String && self.text(-2) == name.as_bytes() {
                return self.top();
            }
            self.set_top(-2);
        }
        lua!(self.push_nil());
        self.top()
    }

    /// Sets a field to what `push` pushes, with no metamethod.
    pub fn set_field(self, table: c_int, name: &str, push: impl FnOnce()) {
        self.push_text(name.as_bytes());
        push();
        lua!(self.raw_set(table));
    }

    pub fn push_element(self, table: c_int, position: c_int) {
        lua!(self.raw_get_element(table, position));
    }

    /// Pops a value onto the end of a list.
    pub fn append(self, table: c_int) {
        let position = self.length(table) + 1;
        lua!(self.raw_set_element(table, position));
    }

    /// Replaces the key on top with the next key and its value, or just pops it at the end.
    pub fn next(self, table: c_int) -> bool {
        lua!(self.next(table)) != 0
    }

    pub fn push(self, value: &Value) {
        match *value {
            Value::Nil => lua!(self.push_nil()),
            Value::Boolean(truth) => lua!(self.push_boolean(truth.into())),
            Value::Number(number) => lua!(self.push_number(number)),
            Value::Text(ref text) => self.push_text(text),
            Value::Table(ref fields) => {
                self.reserve(3);
                let table = self.push_table(fields.len());
                for (key, value) in fields {
                    self.push(key);
                    self.push(value);
                    lua!(self.raw_set(table));
                }
            }
        }
    }

    /// Runs `work` on our own stack, and returns its results to Lua.
    pub fn answer(self, work: impl FnOnce() -> Vec<Value>) -> c_int {
        // If Lua raises an error midway, they are leaked.
        let results = ManuallyDrop::new(threads::run_ours(work));
        let Some(values) = &*results else {
            self.push(&Value::Nil);
            self.push_text(b"ljprof is off in this process");
            self.push(&Value::Number(libc::EIO.into()));
            return 3;
        };
        values.iter().for_each(|value| self.push(value));
        let count = values.len() as c_int;
        threads::run_ours(|| drop(ManuallyDrop::into_inner(results)));
        count
    }
}

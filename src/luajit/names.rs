//! Names for functions, which in Lua have none of their own.

use arrayvec::ArrayVec;

use super::Memory;
use super::bytecode::{self, Instruction};
use super::heap::{Callee, Heap, SLOT};
use super::layout::kind;
use super::proto::Proto;

/// A longer name is cut.
pub type Name = ArrayVec<u8, 120>;

/// A chunk's name can be its whole source. This much holds any path.
pub const CHUNK_NAME_BYTES: usize = 4096;

/// How far back we look for the instruction that filled a slot.
const LOOK_BACK: u32 = 256;
/// The longest chain of fields, as in `a.b.c.d`, and of `__index` tables.
const CHAIN: u32 = 4;
/// Larger tables hold data, not modules.
const TABLE_NODES: u32 = 1024;
/// A longer function is not searched for tail calls, and is taken to have one.
const LONGEST_SEARCHED: u32 = 4096;

/// Appends as much of a text in the VM as fits.
pub fn append(
    name: &mut Name,
    memory: &impl Memory,
    (address, length): (u64, usize),
) -> Option<()> {
    let start = name.len();
    name.extend(std::iter::repeat_n(0, length.min(name.remaining_capacity())));
    memory.read(address, &mut name[start..])
}

pub fn copy(memory: &impl Memory, text: (u64, usize)) -> Option<Name> {
    let mut name = Name::new();
    append(&mut name, memory, text).map(|()| name)
}

pub(super) fn qualify(mut table: Name, memory: &impl Memory, key: (u64, usize)) -> Option<Name> {
    if !table.is_empty() {
        table.try_push(b'.').ok()?;
    }
    append(&mut table, memory, key).map(|()| table)
}

/// Where the value in a slot came from. Keys are strings.
enum Origin {
    Local { slot: u32, name: (u64, usize) },
    Upvalue { index: u32 },
    Global { key: u64 },
    Field { key: u64, position: u32, table_slot: u32 },
}

fn origin<M: Memory>(proto: Proto<M>, position: u32, slot: u32) -> Option<Origin> {
    if let Some(name) = proto.variable_name(position, slot) {
        return Some(Origin::Local { slot, name });
    }
    let (position, writer) = (position.saturating_sub(LOOK_BACK).max(1)..position)
        .rev()
        .map_while(|at| Some((at, proto.instruction(at)?)))
        .find(|(_, instruction)| instruction.writes(slot))?;
    Some(match writer.op() {
        bytecode::MOV => {
            Origin::Local { slot: writer.d(), name: proto.variable_name(position, writer.d())? }
        }
        bytecode::UGET => Origin::Upvalue { index: writer.d() },
        bytecode::GGET => Origin::Global { key: proto.constant(writer.d())? },
        bytecode::TGETS => {
            Origin::Field { key: proto.constant(writer.c())?, position, table_slot: writer.b() }
        }
        _ => return None,
    })
}

/// The name that the source gives to the function made by the `FNEW` at `position`.
pub(super) fn by_definition<M: Memory>(parent: Proto<M>, position: u32) -> Option<Name> {
    let (heap, memory) = (parent.heap, parent.heap.memory);
    let slot = parent.instruction(position)?.a();
    if let Some(local) = parent.variable_name(position + 1, slot) {
        return copy(memory, local);
    }
    let store = parent.instruction(position + 1)?;
    match store.op() {
        bytecode::USETV if store.d() == slot => copy(memory, parent.upvalue_name(store.a())?),
        bytecode::GSET if store.a() == slot => {
            copy(memory, heap.string(parent.constant(store.d())?)?)
        }
        bytecode::TSETS if store.a() == slot => {
            let key = heap.string(parent.constant(store.c())?)?;
            // A local table is mostly called `M`, which would say nothing.
            match global_path(parent, position, store.b(), CHAIN) {
                Some(table) => qualify(table, memory, key),
                None => copy(memory, key),
            }
        }
        _ => None,
    }
}

fn global_path<M: Memory>(proto: Proto<M>, position: u32, slot: u32, depth: u32) -> Option<Name> {
    let heap = proto.heap;
    match origin(proto, position, slot)? {
        Origin::Global { key } if !heap.string_is(key, b"_G") => {
            copy(heap.memory, heap.string(key)?)
        }
        Origin::Field { key, position, table_slot } => {
            let table = global_path(proto, position, table_slot, depth.checked_sub(1)?)?;
            qualify(table, heap.memory, heap.string(key)?)
        }
        _ => None,
    }
}

/// A Lua frame that is in the middle of a call.
pub struct CallSite<'a, M> {
    pub proto: Proto<'a, M>,
    pub base: u64,
    pub pc: u64,
}

impl<M: Memory> CallSite<'_, M> {
    /// The name under which it called a function of `callee`. The variable must still hold one, and
    /// one that cannot have passed the call on: after a tail call it names another function.
    pub fn name_of(&self, callee: u64) -> Option<Name> {
        let heap = self.proto.heap;
        let (function, name) = self.called()?;
        let is_it = heap.callee(function)? == Callee::Lua { proto: callee };
        (is_it && !may_call_sibling(heap.proto(callee), function)).then_some(name)
    }

    /// As `name_of`, for the C function of the frame at `base`.
    pub fn name_of_c(&self, base: u64) -> Option<Name> {
        let heap = self.proto.heap;
        let (function, name) = self.called()?;
        (heap.identity(function)? == heap.identity(heap.frame_function(base)?)?).then_some(name)
    }

    /// What the called variable or field holds now, and its name.
    fn called(&self) -> Option<(u64, Name)> {
        let (proto, heap) = (self.proto, self.proto.heap);
        let position = proto.position(self.pc)?;
        let call: Instruction = proto.instruction(position)?;
        if !matches!(call.op(), bytecode::CALL | bytecode::CALLM) {
            return None;
        }
        let origin = origin(proto, position, call.a())?;
        let scope =
            Scope { proto, function: heap.frame_function(self.base)?, base: Some(self.base) };
        let function = heap.value(scope.locate(&origin, CHAIN)?, kind::FUNCTION)?;
        let name = match origin {
            Origin::Local { name, .. } => name,
            Origin::Upvalue { index } => proto.upvalue_name(index)?,
            Origin::Global { key } | Origin::Field { key, .. } => heap.string(key)?,
        };
        Some((function, copy(heap.memory, name)?))
    }
}

/// Whether a tail call can put another closure of `proto` in the place of `function`.
pub fn may_call_sibling<M: Memory>(proto: Proto<M>, function: u64) -> bool {
    let heap = proto.heap;
    if !proto.has_many_closures() || heap.has_upvalues(function) == Some(false) {
        return false;
    }
    let target = |position, slot| {
        let value =
            Scope { proto, function, base: None }.locate(&origin(proto, position, slot)?, CHAIN)?;
        heap.callee(heap.value(value, kind::FUNCTION)?)
    };
    let own = Callee::Lua { proto: proto.address };
    let count = proto.instruction_count().unwrap_or(u32::MAX);
    count > LONGEST_SEARCHED
        || (1..count).any(|position| {
            proto.instruction(position).is_some_and(|call| {
                matches!(call.op(), bytecode::CALLT | bytecode::CALLMT)
                    && target(position, call.a()).is_none_or(|target| target == own)
            })
        })
}

/// A function's variables. Without the `base` of a frame, it has no locals.
struct Scope<'a, M> {
    proto: Proto<'a, M>,
    function: u64,
    base: Option<u64>,
}

impl<M: Memory> Scope<'_, M> {
    /// The address of the value that `origin` has now.
    fn locate(&self, from: &Origin, depth: u32) -> Option<u64> {
        let heap = self.proto.heap;
        match *from {
            Origin::Local { slot, .. } => Some(self.base? + u64::from(slot) * SLOT),
            Origin::Upvalue { index } => heap.upvalue(self.function, index.into()),
            Origin::Global { key } => index(heap, heap.environment(self.function)?, key),
            Origin::Field { key, position, table_slot } => {
                let object = origin(self.proto, position, table_slot)?;
                let object = self.locate(&object, depth.checked_sub(1)?)?;
                let methods = || table_field(heap, heap.metatable_of(object)?, b"__index");
                index(heap, heap.value(object, kind::TABLE).or_else(methods)?, key)
            }
        }
    }
}

/// `table[key]`, through `__index` tables.
fn index<M: Memory>(heap: Heap<M>, mut table: u64, key: u64) -> Option<u64> {
    for _ in 0..CHAIN {
        if let Some((_, value)) = heap.fields(table, TABLE_NODES).find(|field| field.0 == key) {
            return Some(value);
        }
        let metatable = heap.reference(table + heap.layout.objects.table_metatable)?;
        table = table_field(heap, metatable, b"__index")?;
    }
    None
}

fn table_field<M: Memory>(heap: Heap<M>, table: u64, name: &[u8]) -> Option<u64> {
    let (_, value) = heap.fields(table, TABLE_NODES).find(|field| heap.string_is(field.0, name))?;
    heap.value(value, kind::TABLE)
}

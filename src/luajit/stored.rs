//! Names a function that C calls by where it is stored, which is how C has found it.

use super::Memory;
use super::heap::{Callee, Heap};
use super::layout::kind;
use super::names::{self, Name};

/// The most fields that one search looks at, which takes about a tenth of a millisecond.
const BUDGET: usize = 16_384;
/// Larger tables hold data, not functions.
const TABLE_NODES: u32 = 2048;

/// The key of the table in which a function was found. Searching only there again
/// is quick, and cannot give a name that no longer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint(u64);

/// `name` in the environment of `function`, or `table.name` there or in `package.loaded`.
pub fn name<M: Memory>(heap: Heap<M>, function: u64, hint: Option<Hint>) -> Option<(Name, Hint)> {
    let wanted = heap.callee(function).filter(|callee| matches!(callee, Callee::Lua { .. }))?;
    let holds_it = |&(_, value): &(u64, u64)| {
        heap.value(value, kind::FUNCTION).and_then(|f| heap.callee(f)) == Some(wanted)
    };
    let globals = heap.reference(function + heap.layout.objects.function_environment)?;
    if let Some((key, _)) = heap.fields(globals, TABLE_NODES).find(holds_it) {
        return Some((names::copy(heap.memory, heap.string(key)?)?, Hint(0)));
    }
    let loaded = names::table_field(heap, globals, b"package")
        .and_then(|package| names::table_field(heap, package, b"loaded"));
    let (table_key, field) = [Some(globals), loaded]
        .into_iter()
        .flatten()
        .flat_map(|root| heap.fields(root, TABLE_NODES))
        .filter(|&(key, _)| hint.is_none_or(|hint| hint == Hint(key)))
        .filter_map(|(key, value)| Some((key, heap.value(value, kind::TABLE)?)))
        .flat_map(|(key, table)| heap.fields(table, TABLE_NODES).map(move |field| (key, field)))
        .take(BUDGET)
        .find(|(_, field)| holds_it(field))?;
    let table = names::copy(heap.memory, heap.string(table_key)?)?;
    Some((names::qualify(table, heap.memory, heap.string(field.0)?)?, Hint(table_key)))
}

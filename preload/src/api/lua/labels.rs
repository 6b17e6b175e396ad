//! What `labels.lua` calls. It reads its arguments from the VM's memory, since a call through the
//! FFI may not use the Lua API.

use std::ffi::c_int;

use ljprof_core::labels::{MOST_OWN, OTHER, packed};
use ljprof_core::luajit::heap::{Heap, Primitive};
use ljprof_core::luajit::layout::kind;

use super::call::{Call, REGISTRY, Type, Value, c_function};
use crate::registry::context::InVm;
use crate::registry::tasks::MOST_OWN_BYTES;
use crate::registry::vms::{self, Vm};
use crate::sources::tasks::own_labels;
use crate::sources::threads;
use crate::sys::pages::Trusted;

const BOX: &str = "ljprof.labels";
const REFUSED: c_int = -1;

/// A key, and its value unless it is to go.
type Change<'a> = (&'a [u8], Option<Vec<u8>>);

/// Adds `label` and `with_labels`.
pub fn add_to(call: Call, module: c_int) {
    call.reserve(32);
    if call.type_of(call.field(REGISTRY, BOX)) != Type::Table {
        call.set_field(REGISTRY, BOX, || _ = call.push_table(2));
    }
    let (arguments, loaded) = (call.field(REGISTRY, BOX), call.field(REGISTRY, "_LOADED"));
    let require = call.field(call.field(loaded, "_G"), "require");
    call.push_chunk(include_str!("labels.lua"), c"=ljprof");
    call.push_copy(arguments);
    call.push_function(c_function!(apply_for_c));
    let address = apply_for_ffi as unsafe extern "C" fn(_, _, _) -> _ as usize as u64;
    for number in [address, call.vm.slot.into(), call.address_of(arguments), MOST_OWN_BYTES as u64]
    {
        call.push(&number.into());
    }
    call.push_copy(require);
    call.call(7);
    let functions = call.top();
    for name in ["label", "with_labels"] {
        call.set_field(module, name, || _ = call.field(functions, name));
    }
    call.set_top(module);
}

unsafe extern "C" fn apply_for_ffi(vm: f64, arguments: f64, old: *mut u8) -> c_int {
    // SAFETY: `labels.lua` calls with its own VM, its box, and room for the most labels.
    unsafe {
        vms::get(vm as _, InVm::assume())
            .map_or(0, |vm| apply(vm, arguments as u64, &mut *old.cast()))
    }
}

fn apply_for_c(call: Call) -> c_int {
    let mut old = [0; MOST_OWN_BYTES];
    // SAFETY: the VM is calling, and that is its box.
    match unsafe { apply(call.vm, call.address_of(call.field(REGISTRY, BOX)), &mut old) } {
        REFUSED => call.push(&Value::Nil),
        length => call.push_text(&old[..length as usize]),
    }
    1
}

/// Gives the length of the labels that it has replaced.
///
/// # Safety
/// The VM must be calling us, and `arguments` must be its box.
unsafe fn apply(vm: &Vm, arguments: u64, old: &mut [u8; MOST_OWN_BYTES]) -> c_int {
    let Some(thread) = threads::current_or_new() else { return 0 };
    // SAFETY: all that the box holds is alive.
    let memory = unsafe { Trusted::new() };
    let heap = vm.heap(&memory);
    let length = thread.run_exclusive(|exclusive| {
        let (start, changes) = request(heap, arguments)?;
        let change = |old: &[u8]| changes.iter().fold(start.unwrap_or(old).to_vec(), changed);
        // SAFETY: the caller vouches for the VM.
        let replaced = unsafe { own_labels::change((vm, &thread.tasks), exclusive, change) };
        let replaced = replaced.unwrap_or_default();
        old[..replaced.len()].copy_from_slice(&replaced);
        Some(replaced.len() as c_int)
    });
    length.map_or(0, |length| length.unwrap_or(REFUSED))
}

/// The labels to start from, if not the present ones, and what to change in them.
fn request<'a>(
    heap: Heap<'a, Trusted>,
    arguments: u64,
) -> Option<(Option<&'a [u8]>, Vec<Change<'a>>)> {
    let field = |name: &[u8]| fields(heap, arguments).find(|(key, _)| *key == name).map(|it| it.1);
    let (key, value) = (field(b"key")?, field(b"value"));
    Some(match heap.primitive(key).filter(|it| matches!(it, Primitive::Boolean(_))) {
        Some(Primitive::Boolean(false)) => (Some(string(heap, value?)?), Vec::new()),
        Some(_) => {
            let given = fields(heap, heap.value(value?, kind::TABLE)?);
            let mut changes = given
                .map(|(key, value)| Some((key, Some(text(heap, value)?))))
                .collect::<Option<Vec<_>>>()?;
            // Which of too many are kept must not depend on a table's order.
            changes.sort_unstable();
            (None, changes)
        }
        None => {
            let value = match value {
                Some(value) => Some(text(heap, value)?),
                None => None,
            };
            (None, vec![(string(heap, key)?, value)])
        }
    })
}

fn changed(labels: Vec<u8>, (key, value): &Change) -> Vec<u8> {
    let new = packed::with(&labels, key, value.as_deref());
    match packed::read(&new).filter(|&(key, _)| key != OTHER).count() > MOST_OWN {
        true => packed::with(&labels, OTHER, Some(OTHER)),
        false => new,
    }
}

/// The key of a field that is nil may have been freed.
fn fields<'a>(heap: Heap<'a, Trusted>, table: u64) -> impl Iterator<Item = (&'a [u8], u64)> {
    let present = heap
        .fields(table, u32::MAX)
        .filter(move |&(_, value)| heap.primitive(value) != Some(Primitive::Nil));
    present.filter_map(move |(key, value)| Some((bytes(heap, key)?, value)))
}

fn bytes<'a>(heap: Heap<'a, Trusted>, string: u64) -> Option<&'a [u8]> {
    let (start, length) = heap.string(string)?;
    // SAFETY: the string is alive, and no Lua runs while the heap is borrowed.
    Some(unsafe { std::slice::from_raw_parts(start as _, length) })
}

fn string<'a>(heap: Heap<'a, Trusted>, value: u64) -> Option<&'a [u8]> {
    bytes(heap, heap.value(value, kind::STRING)?)
}

fn text(heap: Heap<Trusted>, value: u64) -> Option<Vec<u8>> {
    string(heap, value).map(Vec::from).or_else(|| match heap.primitive(value)? {
        Primitive::Nil => None,
        Primitive::Boolean(truth) => Some(truth.to_string().into()),
        Primitive::Number(number) => Some(number.to_string().into()),
    })
}

//! What `labels.lua` calls. It reads its arguments from the VM's memory, since a call through the
//! FFI may not use the Lua API.

use std::fmt::Write;

use arrayvec::ArrayString;
use std::ffi::c_int;

use ljprof_core::labels::packed;
use ljprof_core::luajit::heap::{Heap, Primitive};
use ljprof_core::luajit::layout::kind;

use super::call::{Call, REGISTRY, Type, Value, c_function};
use crate::registry::context::{Exclusive, InVm};
use crate::registry::tasks::MOST_OWN_BYTES;
use crate::registry::vms::{self, Vm};
use crate::sources::tasks::own_labels;
use crate::sources::threads;
use crate::sys::pages::Trusted;

const BOX: &str = "ljprof.labels";
const REFUSED: c_int = -1;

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
    let (mut old, arguments) = ([0; MOST_OWN_BYTES], call.field(REGISTRY, BOX));
    // SAFETY: the VM is calling, and that is its box.
    let length = unsafe { apply(call.vm, call.address_of(arguments), &mut old) };
    call.set_field(arguments, "old", || call.push_text(&old[..length.max(0) as usize]));
    call.push(&Value::Number(length.into()));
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
    let change = |labels: &mut Vec<u8>| {
        let length = labels.len();
        old[..length].copy_from_slice(labels);
        edit(heap, arguments, labels).map(|()| length as c_int)
    };
    // SAFETY: the caller vouches for the VM.
    let run = |exclusive: &Exclusive| unsafe {
        own_labels::change((vm, &thread.tasks), exclusive, change)
    };
    thread.run_exclusive(run).flatten().map_or(0, |length| length.unwrap_or(REFUSED))
}

/// The box's key is a label's, or `true` for a table of labels, or `false` for those to go back to.
fn edit(heap: Heap<Trusted>, arguments: u64, labels: &mut Vec<u8>) -> Option<()> {
    let (mut key, mut value) = (None, None);
    for (name, place) in fields(heap, arguments) {
        match name {
            b"key" => key = Some(place),
            b"value" => value = Some(place),
            _ => {}
        }
    }
    match (heap.primitive(key?), value) {
        (Some(Primitive::Boolean(false)), _) => string(heap, value?)?.clone_into(labels),
        (Some(_), _) => fields(heap, heap.value(value?, kind::TABLE)?)
            .try_for_each(|(key, value)| set(heap, labels, key, value))?,
        (None, Some(value)) => set(heap, labels, string(heap, key?)?, value)?,
        (None, None) => packed::set(labels, string(heap, key?)?, None),
    }
    Some(())
}

fn set(heap: Heap<Trusted>, labels: &mut Vec<u8>, key: &[u8], value: u64) -> Option<()> {
    let mut shown = ArrayString::<32>::new();
    let text = string(heap, value).or_else(|| {
        match heap.primitive(value)? {
            Primitive::Nil => return None,
            Primitive::Boolean(truth) => write!(shown, "{truth}"),
            Primitive::Number(number) if number == 0.0 || (1e-5..1e17).contains(&number.abs()) => {
                write!(shown, "{number}")
            }
            Primitive::Number(number) => write!(shown, "{number:e}"),
        }
        .ok()
        .map(|()| shown.as_bytes())
    });
    packed::set(labels, key, Some(text?));
    Some(())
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

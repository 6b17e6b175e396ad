//! Finds each heap's functions, and readies their patches. Runs on a thread of ours.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use goblin::elf::section_header::SHT_DYNSYM;
use ljprof_core::event::HeapKind;

use super::functions::{Function, INDEXES, OWN, STANDARD, TUPLES};
use super::replacements::Original;
use crate::hooks::{hosts, symbols};
use crate::registry::objects::Loaded;
use crate::sys::elf::file::ElfFile;
use crate::sys::elf::image;
use crate::sys::live_patch::{Detours, Patch};

/// Functions that are patched together or not at all.
pub struct Group {
    pub heap: HeapKind,
    /// As the subject of a sentence.
    pub gives: &'static str,
    /// Those that free come first.
    pub patches: Result<Vec<Patch>, String>,
    /// Functions that only allocate, and have no fit place for a patch.
    pub left_out: Vec<&'static str>,
}

type Found<'a> = (Function, &'a Arc<Loaded>, u64);

/// `objects` are in the loader's order.
pub fn prepare(objects: &[Arc<Loaded>]) -> Vec<Group> {
    let tarantool = objects.first().and_then(tarantool).into_iter().flatten();
    [group(HeapKind::Malloc, "calls of malloc", allocator(objects))]
        .into_iter()
        .chain(tarantool)
        .collect()
}

fn open(object: &Loaded) -> Option<ElfFile> {
    ElfFile::of(object.file).or_else(|| image::open(object.file, object.bias))
}

fn pick<'a>(
    functions: &[Function],
    object: &'a Arc<Loaded>,
    addresses: &symbols::Addresses,
) -> Vec<Found<'a>> {
    functions
        .iter()
        .filter_map(|&function| Some((function, object, *addresses.get(function.0)?)))
        .collect()
}

/// As the loader does, it takes each function from the first object that has it.
fn allocator(objects: &[Arc<Loaded>]) -> Result<Vec<Found<'_>>, String> {
    let names: Vec<_> = STANDARD.iter().chain(&OWN).map(|function| function.0).collect();
    let (mut missing, mut found) = (STANDARD.to_vec(), Vec::new());
    for object in objects.iter().filter(|object| !object.is_ours) {
        let Some(elf) = open(object).filter(|elf| missing.iter().any(|it| elf.may_export(it.0)))
        else {
            continue;
        };
        let addresses = symbols::exported(object, &elf, &names);
        let own = pick(&missing, object, &addresses);
        let has_malloc = own.iter().any(|it| it.0.0 == "malloc");
        missing.retain(|function| !addresses.contains_key(function.0));
        found.extend(own.into_iter().chain(pick(
            if has_malloc { &OWN } else { &[] },
            object,
            &addresses,
        )));
        if missing.is_empty() {
            return Ok(found);
        }
    }
    // musl has no `pvalloc`, and what no library has, nobody calls.
    match missing.iter().find(|it| matches!(it.0, "malloc" | "realloc" | "free")) {
        Some(needed) => Err(format!("no library shows the symbol {}", needed.0)),
        None => Ok(found),
    }
}

fn tarantool(program: &Arc<Loaded>) -> Option<[Group; 2]> {
    let elf = open(program).filter(hosts::is_tarantool)?;
    let names: Vec<_> =
        TUPLES.iter().chain(INDEXES.as_flattened()).map(|function| function.0).collect();
    let mut addresses = symbols::exported(program, &elf, &names);
    addresses.extend(symbols::local(program, &elf, &names));
    let whole = |functions: &[Function]| match functions[..2]
        .iter()
        .find(|it| !addresses.contains_key(it.0))
    {
        Some(missing) => Err(format!("it does not show the symbol {}", missing.0)),
        None => Ok(pick(functions, program, &addresses)),
    };
    let indexes = INDEXES
        .iter()
        .map(|pair| whole(pair))
        .reduce(|first, next| first.or_else(|why| next.or(Err(why))))?;
    Some([
        group(HeapKind::Tuples, "Tarantool's tuples", whole(&TUPLES)),
        group(HeapKind::Tuples, "Tarantool's indexes", indexes),
    ])
}

fn group(heap: HeapKind, gives: &'static str, found: Result<Vec<Found>, String>) -> Group {
    let mut left_out = Vec::new();
    Group { heap, gives, patches: found.and_then(|found| patches(found, &mut left_out)), left_out }
}

/// For musl, which has no unwind tables.
fn extent_by_symbol(object: &Loaded, entry: u64) -> Option<Range<u64>> {
    let elf = open(object)?;
    let symbol = elf.table(SHT_DYNSYM)?.functions().find(|it| it.address == entry - object.bias)?;
    Some(entry..object.code.end.min(entry + u64::from(symbol.size)))
}

fn patches(mut found: Vec<Found>, left_out: &mut Vec<&'static str>) -> Result<Vec<Patch>, String> {
    // One function can have several names.
    found.sort_by_key(|&(_, _, address)| address);
    found.dedup_by_key(|&mut (_, _, address)| address);
    let mut patches = Vec::new();
    for functions in found.chunk_by(|one, other| Arc::ptr_eq(one.1, other.1)) {
        let mut detours = Detours::near(&functions[0].1.code)?;
        for &((name, arity, shape), object, address) in functions {
            let ((gate, replacement), original) =
                (shape.treatment(), &*Box::leak(Box::<Original>::default()));
            let hook = [replacement as usize as u64, std::ptr::from_ref(original) as u64];
            // SAFETY: it is the function of that name, in an object that was loaded at the start.
            let add = |code| unsafe { detours.add(code, arity, gate, hook) };
            match object
                .function_at(address)
                .or_else(|| extent_by_symbol(object, address))
                .and_then(add)
            {
                Some(patch) => {
                    original.0.store(patch.original, SeqCst);
                    patches.insert(if shape.frees() { 0 } else { patches.len() }, patch);
                }
                // What it frees would pass for a leak.
                None if shape.frees() => return Err(format!("{name} cannot be patched")),
                None => left_out.push(name),
            }
        }
        detours.finish()?;
    }
    Ok(patches)
}

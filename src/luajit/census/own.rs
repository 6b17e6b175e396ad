//! The memory that a VM has for itself, which belongs to no object.

use super::shape::{Image, Shape};
use crate::luajit::Memory;
use crate::luajit::layout::kind;

/// The block that holds the main thread, the global state and the compiler's.
const FIRST_BLOCK: std::ops::Range<u64> = 2048..12 << 10;

/// How much of `rest`, which is what no object accounts for, is the VM's own. `snapshot` is the size
/// of a trace's, if there is a trace to tell.
pub fn bytes(shape: &Shape, memory: &impl Image, rest: u64, snapshot: Option<u64>) -> Option<u64> {
    let buckets = u64::from(memory.u32(shape.strings + 8)?) + 1;
    let known = buckets * shape.layout.objects.reference
        + text_buffer(shape, memory)
        + c_types(shape, memory)?
        + segments(shape, memory)?;
    let (of_compiler, snapshots) = compiler(shape, memory).unwrap_or_default();
    // LuaJIT's allocator and the C library's both keep a block's size before it, rounded up a little.
    let chunk = memory.u64(shape.place.main_thread.wrapping_sub(8)).unwrap_or(0) & !7;
    let first = if FIRST_BLOCK.contains(&chunk) { chunk - 40..chunk + 1 } else { FIRST_BLOCK };
    let candidates = snapshot.map_or([8, 12], |size| [size; 2]).map(|size| {
        let others = known + of_compiler + snapshots * size;
        rest.clamp(others + first.start, others + first.end - 1)
    });
    candidates.into_iter().min_by_key(|own| own.abs_diff(rest))
}

/// It is a pointer into it, one to its end and one to its start, and its size is a power of two.
fn text_buffer(shape: &Shape, memory: &impl Memory) -> u64 {
    let collector = shape.collector - 16..shape.collector + shape.pick(96, 56);
    let at = |address: u64, width: u64| {
        let word =
            |index| Some(memory.u64(address + index * width)? & u64::MAX >> (64 - 8 * width));
        let (within, end, start) = (word(0)?, word(1)?, word(2)?);
        let size = end
            .checked_sub(start)
            .filter(|size| size.is_power_of_two() && (32..1 << 31).contains(size))?;
        (within.wrapping_sub(start) < 1 << 31
            && memory.u8(start).is_some()
            && !collector.contains(&address))
        .then_some(size)
    };
    let fields = |width: u64| {
        (shape.place.global..shape.registry_field)
            .step_by(width as usize)
            .find_map(|address| at(address, width))
    };
    fields(8).or_else(|| fields(shape.layout.objects.reference)).unwrap_or(0)
}

/// Those of the addresses of light userdata. The first two are within the error of the first block.
fn segments(shape: &Shape, memory: &impl Memory) -> Option<u64> {
    let last = memory.u8(shape.collector + 2 * shape.layout.objects.reference + 3)?;
    Some(last.checked_ilog2().map_or(0, |bits| 8 << bits))
}

fn c_types(shape: &Shape, memory: &impl Image) -> Option<u64> {
    let Some(state) = shape.c_types else { return Some(0) };
    let heap = shape.heap(memory);
    let table = u64::from(memory.u32(state + 12)?) * shape.pick(24, 16);
    memory.keep(heap.pointer(state)?, table.min(2 << 20));
    // It had a table of finalizers, until that became a root of the VM's.
    let callbacks = if heap.is(heap.pointer(state + 40)?, kind::TABLE) { 48 } else { 40 };
    // OpenResty's has room for more registers, so the anchors of its hash table come later.
    let types = memory.u32(state + 8)?;
    let anchors: [u8; 48] = memory.array(state + callbacks + 168)?;
    let anchors = anchors.as_chunks().0.iter().map(|&it| u32::from(u16::from_le_bytes(it)));
    let are_anchors =
        anchors.clone().all(|it| it < types) && anchors.filter(|&it| it != 0).count() > 6;
    let hash = callbacks + if are_anchors { 168 } else { 216 };
    let callback_types = u64::from(memory.u32(state + hash - 16)?) * 2;
    Some(table + hash + 256 + callback_types)
}

/// The bytes of its buffers but that of snapshots, and how many of those it has room for.
fn compiler(shape: &Shape, memory: &impl Memory) -> Option<(u64, u64)> {
    const BIAS: u64 = 0x8000;
    let heap = shape.heap(memory);
    let number = |at| memory.u32(at).map(u64::from);
    (shape.roots.next_multiple_of(8)..shape.roots + 2048).step_by(8).find_map(|at| {
        let (top, bottom) = (number(at + 8)?, number(at + 12)?);
        (bottom < BIAS && (BIAS + 1..4 * BIAS).contains(&top) && (top - bottom).is_power_of_two())
            .then_some(())?;
        memory.u8(heap.pointer(at)? + BIAS * 8)?;
        let traces = [at + 48, at + 56].into_iter().find_map(|field| {
            let (free, room) = (number(field + 8)?, number(field + 12)?);
            ((2..=1 << 16).contains(&room)
                && free <= room
                && memory.u8(heap.pointer(field)?).is_some())
            .then_some(room)
        })?;
        Some((
            (top - bottom) * 8 + number(at + 40)? * 4 + traces * shape.layout.objects.reference,
            number(at + 20)?,
        ))
    })
}

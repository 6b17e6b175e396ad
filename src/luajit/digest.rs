//! A number that tells a chunk from others of its name, and is the same in every run.

use crc32fast::Hasher;

use super::Memory;
use super::heap::{Heap, SLOT};
use super::layout::kind;
use super::proto::Proto;

/// Without GC64, a high word from here up is a tag, and the low word of `nil` or a flag is junk.
const FIRST_TAG: u64 = 0xffff_fff0;

/// Of a chunk's functions, before any has run. A file has none: its path tells it apart, and an
/// edited one is still that file.
pub fn of_chunk<'a, M: Memory + 'a>(functions: impl Iterator<Item = Proto<'a, M>>) -> Option<u32> {
    let mut sum = Hasher::new();
    for (index, proto) in functions.enumerate() {
        if index == 0 {
            let name = proto.heap.string(proto.chunk()?)?;
            (proto.heap.memory.u8(name.0)? != b'@').then_some(())?;
            add_bytes(&mut sum, proto.heap.memory, name)?;
        }
        add_function(&mut sum, proto)?;
    }
    Some(sum.finalize().max(1))
}

fn add_function<M: Memory>(sum: &mut Hasher, proto: Proto<M>) -> Option<()> {
    let heap = proto.heap;
    add_bytes(sum, heap.memory, proto.body()?)?;
    add_bytes(sum, heap.memory, proto.numbers()?)?;
    for constant in (0..).map_while(|index| proto.constant(index)) {
        if let Some(text) = heap.string(constant) {
            add_bytes(sum, heap.memory, text)?;
        } else if heap.is(constant, kind::TABLE) {
            sum.update(&of_template(heap, constant)?.to_le_bytes());
        }
    }
    Some(())
}

/// The order of a table's nodes changes from run to run, so their digests are added up.
fn of_template<M: Memory>(heap: Heap<M>, table: u64) -> Option<u32> {
    let objects = &heap.layout.objects;
    let array = heap.reference(table + objects.table_metatable - 2 * objects.reference)?;
    let mut sum = Hasher::new();
    for index in 0..heap.memory.u32(table + objects.table_mask - 4)? {
        add_value(&mut sum, heap, array + u64::from(index) * SLOT)?;
    }
    heap.nodes(table, u32::MAX).try_fold(sum.finalize(), |total, node| {
        let mut sum = Hasher::new();
        add_value(&mut sum, heap, node)?;
        add_value(&mut sum, heap, node + SLOT)?;
        Some(total.wrapping_add(sum.finalize()))
    })
}

fn add_value<M: Memory>(sum: &mut Hasher, heap: Heap<M>, value: u64) -> Option<()> {
    if let Some(string) = heap.value(value, kind::STRING) {
        return add_bytes(sum, heap.memory, heap.string(string)?);
    }
    // A template can hold itself, in place of a value that is still to come.
    if heap.value(value, kind::TABLE).is_none() {
        let bits = heap.memory.u64(value)?;
        let is_tag = !heap.layout.objects.gc64 && bits >> 32 >= FIRST_TAG;
        sum.update(&(if is_tag { bits >> 32 } else { bits }).to_le_bytes());
    }
    Some(())
}

fn add_bytes(
    sum: &mut Hasher,
    memory: &impl Memory,
    (address, length): (u64, usize),
) -> Option<()> {
    let mut buffer = [0; 256];
    sum.update(&length.to_le_bytes());
    for done in (0..length).step_by(buffer.len()) {
        let size = buffer.len().min(length - done);
        memory.read(address + done as u64, &mut buffer[..size])?;
        sum.update(&buffer[..size]);
    }
    Some(())
}

//! Where one VM keeps what a census needs. Its global state differs from release to release, so each
//! field is known by what it holds.

use super::search::Place;
use crate::luajit::Memory;
use crate::luajit::heap::{Heap, OBJECT_MASK, SLOT};
use crate::luajit::layout::{Global, Layout, Strings, kind};

/// No release has a larger global state.
const GLOBAL_BYTES: u64 = 1024;

/// The memory of a process that does not run.
pub trait Image: Memory {
    /// These bytes are read later, when the process may be running again.
    fn keep(&self, _address: u64, _length: u64) {}
}

/// The fields are addresses.
pub struct Shape {
    pub place: Place,
    /// Only its objects and its strings are known.
    pub layout: Layout,
    pub collector: u64,
    /// A pointer to the buckets, their mask, and the count of strings.
    pub strings: u64,
    pub registry_field: u64,
    pub registry: u64,
    /// The array that begins with the names of the metamethods.
    pub roots: u64,
    pub c_types: Option<u64>,
}

impl Shape {
    pub fn learn(memory: &impl Memory, place: Place) -> Option<Self> {
        let objects = place.objects();
        let fields = |step: u64| (place.global..place.global + GLOBAL_BYTES).step_by(step as usize);
        // A string has had a number of its own since 2020.
        let headers = if place.gc64 { [(24, 20), (24, 16)] } else { [(20, 16), (16, 12)] };
        let (layout, roots) = headers.into_iter().find_map(|(header, length)| {
            let global = Global {
                collector: 0,
                vmstate: 0,
                current_thread: 0,
                jit_base: 0,
                c_state: 0,
                traces: None,
            };
            let strings = Strings { header, length };
            let layout = Layout {
                objects,
                strings,
                global,
                cframe_previous: 0,
                cframe_size: 0,
                interpreter: 0..0,
            };
            let heap = Heap { memory, layout: &layout };
            let holds = |at, text| heap.reference(at).is_some_and(|it| heap.string_is(it, text));
            let roots = fields(objects.reference).find(|&at| {
                holds(at, b"__index") && holds(at + objects.reference, b"__newindex")
            })?;
            Some((layout, roots))
        })?;
        let heap = Heap { memory, layout: &layout };
        let collector =
            fields(objects.reference).find(|&at| is_collector(heap, at) == Some(true))?;
        let strings = fields(8).find(|&at| is_string_table(heap, at) == Some(true))?;
        // A temporary value can come before it.
        let tables = || {
            fields(8).filter_map(|at| {
                Some((at, heap.value(at, kind::TABLE).filter(|&it| heap.is(it, kind::TABLE))?))
            })
        };
        let with_modules = tables().find(|&(_, table)| field(heap, table, b"_LOADED").is_some());
        let (registry_field, registry) =
            with_modules.or_else(|| tables().take_while(|&(at, _)| at < roots).last())?;
        let points_back = |&state: &u64| memory.u64(state + 24) == Some(place.global);
        let c_types = fields(objects.reference)
            .take_while(|&at| at < roots)
            .filter_map(|at| heap.reference(at))
            .find(points_back);
        Some(Self { place, layout, collector, strings, registry_field, registry, roots, c_types })
    }

    #[inline(always)]
    pub fn heap<'a, M>(&'a self, memory: &'a M) -> Heap<'a, M> {
        Heap { memory, layout: &self.layout }
    }

    /// The first with GC64, and the second without.
    #[inline(always)]
    pub fn pick(&self, wide: u64, narrow: u64) -> u64 {
        if self.place.gc64 { wide } else { narrow }
    }

    /// The object in a value.
    #[inline(always)]
    pub fn object_in(&self, bits: u64) -> Option<(u64, u8)> {
        let (tag, object) = match self.place.gc64 {
            true => (!(bits as i64 >> 47) as u32, bits & OBJECT_MASK),
            false => (!(bits >> 32) as u32, bits & 0xffff_ffff),
        };
        (u32::from(kind::STRING)..=u32::from(kind::USERDATA))
            .contains(&tag)
            .then_some((object, tag as u8))
    }

    #[inline(always)]
    pub fn is_nil(&self, bits: u64) -> bool {
        if self.place.gc64 { bits == u64::MAX } else { bits >> 32 == u64::from(u32::MAX) }
    }

    /// What the VM keeps in its array of roots. Past that array's end, some are no objects.
    pub fn roots<'a, M: Memory>(&'a self, memory: &'a M) -> impl Iterator<Item = u64> {
        const MOST: u64 = 42;
        let heap = self.heap(memory);
        let listed = (0..MOST).map(move |index| self.roots + index * heap.layout.objects.reference);
        // Since 2025, the thread that runs the handlers of its events follows the registry.
        listed.chain([self.registry_field + SLOT]).filter_map(move |at| heap.reference(at))
    }
}

/// The address of the value under a string, in a table that is not huge.
pub fn field<M: Memory>(heap: Heap<M>, table: u64, key: &[u8]) -> Option<u64> {
    let mut fields = heap.fields(table, 1 << 22);
    fields
        .find(|&(name, value)| {
            heap.string_is(name, key) && heap.memory.u32(value + 4) != Some(u32::MAX)
        })
        .map(|it| it.1)
}

fn is_collector<M: Memory>(heap: Heap<M>, at: u64) -> Option<bool> {
    const LAST_PHASE: u8 = 5;
    let width = heap.layout.objects.reference;
    let [white, phase] = heap.memory.array(at + 2 * width)?;
    (matches!(white, 0x21 | 0x22) && phase <= LAST_PHASE && heap.reference(at)? > 4096)
        .then_some(())?;
    let newest = heap.reference(at + 2 * width + 8)?;
    Some(
        (kind::THREAD..=kind::USERDATA).any(|kind| heap.is(newest, kind))
            || heap.is(newest, kind::UPVALUE),
    )
}

fn is_string_table<M: Memory>(heap: Heap<M>, at: u64) -> Option<bool> {
    let (buckets, mask, count) =
        (heap.pointer(at)?, heap.memory.u32(at + 8)?, heap.memory.u32(at + 12)?);
    (mask >= 127 && mask.checked_add(1)?.is_power_of_two() && count > 0).then_some(())?;
    let mut first = (0..128)
        .filter_map(|index| heap.reference(buckets + index * heap.layout.objects.reference));
    Some(
        first.all(|string| string < 2 || heap.is(string & !1, kind::STRING))
            && heap.memory.u8(buckets).is_some(),
    )
}

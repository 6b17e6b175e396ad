//! Goes through the collector's lists, and checks the sum of what they hold.

use rustc_hash::{FxHashMap, FxHashSet};

use super::index::Index;
use super::own;
use super::search::Place;
use super::shape::{self, Image, Shape};
use crate::luajit::layout::kind;

/// The most of a string that a snapshot can hold.
pub const STRING_BYTES: u64 = 256;

pub struct Census {
    pub(super) shape: Shape,
    pub(super) index: Index,
    /// The strings that are part of the program's code.
    pub(super) constants: FxHashSet<u64>,
    pub(super) traces: FxHashMap<u16, u64>,
    /// What the collector never frees, and what waits for its finalizer.
    pub(super) fixed: Vec<u64>,
    pub(super) finalizing: Vec<u64>,
    /// The collector's figure.
    pub counted: u64,
    pub(super) own_bytes: u64,
    object_bytes: u64,
    snapshot_bytes: Option<u64>,
}

impl Census {
    /// `None` if its lists are broken.
    pub fn take(memory: &impl Image, place: Place) -> Option<Self> {
        memory.keep(place.main_thread, 16 << 10);
        let shape = Shape::learn(memory, place)?;
        let counted = shape.heap(memory).reference(shape.collector)?;
        let (index, constants, traces, fixed, finalizing) = Default::default();
        let mut census = Self {
            shape,
            index,
            constants,
            traces,
            fixed,
            finalizing,
            counted,
            own_bytes: 0,
            object_bytes: 0,
            snapshot_bytes: None,
        };
        census.list(memory)?;
        census.index.seal();
        let rest = counted.saturating_sub(census.object_bytes);
        census.own_bytes = own::bytes(&census.shape, memory, rest, census.snapshot_bytes)?;
        Some(census)
    }

    /// The collector's figure alone, which needs no freezing.
    pub fn size(memory: &impl Image, place: Place) -> Option<u64> {
        let shape = Shape::learn(memory, place)?;
        shape.heap(memory).reference(shape.collector)
    }

    /// By how much the sizes miss the collector's figure.
    pub fn error(&self) -> u64 {
        self.counted.abs_diff(self.object_bytes + self.own_bytes)
    }

    /// As `jit.version` has it.
    pub fn version(&self, memory: &impl Image) -> Option<Vec<u8>> {
        let heap = self.shape.heap(memory);
        let table = |table, key| heap.value(shape::field(heap, table, key)?, kind::TABLE);
        let jit = table(table(self.shape.registry, b"_LOADED")?, b"jit")?;
        self.text(memory, heap.value(shape::field(heap, jit, b"version")?, kind::STRING)?)
    }

    pub(super) fn text(&self, memory: &impl Image, string: u64) -> Option<Vec<u8>> {
        let (start, length) = self.shape.heap(memory).string(string)?;
        let mut text = vec![0; length.min(STRING_BYTES as usize)];
        memory.read(start, &mut text).map(|()| text)
    }

    fn list(&mut self, memory: &impl Image) -> Option<()> {
        let layout = self.shape.layout.clone();
        let (heap, width) =
            (crate::luajit::heap::Heap { memory, layout: &layout }, layout.objects.reference);
        let (buckets, mask) =
            (heap.pointer(self.shape.strings)?, memory.u32(self.shape.strings + 8)?);
        for bucket in 0..=u64::from(mask) {
            // The low bit tells of a second hash function.
            self.chain(memory, heap.reference(buckets + bucket * width)? & !1)?;
        }
        let lists = self.shape.collector + 2 * width + 8;
        self.chain(memory, heap.reference(lists)?)?;
        let last = heap.reference(lists + 5 * width)?;
        let mut object = last;
        while object != 0 {
            object = heap.reference(object)?;
            self.add(memory, object)?;
            self.finalizing.push(object);
            if object == last {
                break;
            }
        }
        self.constants.extend(self.shape.roots(memory));
        Some(())
    }

    fn chain(&mut self, memory: &impl Image, mut object: u64) -> Option<()> {
        while object != 0 {
            if self.add(memory, object)? == kind::THREAD {
                let heap = self.shape.heap(memory);
                let mut upvalue = heap.reference(
                    object + heap.layout.objects.thread_globals - heap.layout.objects.reference,
                )?;
                while upvalue != 0 {
                    (self.add(memory, upvalue)? == kind::UPVALUE).then_some(())?;
                    upvalue = self.shape.heap(memory).reference(upvalue)?;
                }
            }
            object = self.shape.heap(memory).reference(object)?;
        }
        Some(())
    }

    #[inline]
    fn add(&mut self, memory: &impl Image, object: u64) -> Option<u8> {
        const FIXED: u8 = 0x20;
        let objects = &self.shape.layout.objects;
        let [marks, kind] = memory.array(object + objects.kind - 1)?;
        for (address, bytes) in self.shape.blocks(memory, object, kind)? {
            // Any one size can be wild, and nothing is to be read by it then.
            self.object_bytes = Some(self.object_bytes.checked_add(bytes)?)
                .filter(|&sum| sum / 2 < self.counted)?;
            let is_opaque = matches!(kind, kind::STRING | kind::CDATA | kind::USERDATA);
            memory.keep(address, if is_opaque { bytes.min(STRING_BYTES + 64) } else { bytes });
        }
        self.index.insert(object)?;
        if marks & FIXED != 0 {
            self.fixed.push(object);
        }
        match kind {
            kind::PROTO => self.note_constants(memory, object),
            kind::TRACE => {
                self.traces.insert(memory.u16(object + objects.trace_code + 16)?, object);
                self.snapshot_bytes = Some(self.shape.trace_bytes(memory, object)?.1);
            }
            _ => {}
        }
        Some(kind)
    }

    fn note_constants(&mut self, memory: &impl Image, proto: u64) {
        const MOST: u32 = 1 << 16;
        let heap = self.shape.heap(memory);
        for constant in (0..=MOST).map_while(|index| heap.proto(proto).constant(index)) {
            if heap.is(constant, kind::TABLE) {
                // A constructor's keys are in its template alone.
                self.constants.extend(heap.fields(constant, 1024).map(|(key, _)| key));
            } else {
                self.constants.insert(constant);
            }
        }
    }
}

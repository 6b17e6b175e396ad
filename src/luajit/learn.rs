//! Derives a [`Layout`] from a scratch VM, seen at known moments. Allocates.

use std::ops::Range;

use super::Memory;
use super::arch::cframe;
use super::heap::{Heap, OBJECT_MASK, SLOT};
use super::layout::{Compiler, Global, Layout, Objects, Snapshots, Strings, kind};

/// Enough to hold `global_State`, and less than the block that it is part of.
const GLOBAL_BYTES: usize = 1024;
/// Enough to hold the compiler's state too.
const GLOBAL_AND_COMPILER_BYTES: u64 = 2048;

/// Tells GC64 from a thread's header.
pub fn objects(memory: &impl Memory, main_thread: u64) -> Option<Objects> {
    [Objects::GC64, Objects::GC32].into_iter().find(|objects| {
        // The main thread and the global state are allocated together.
        let global = reference(memory, objects, main_thread + objects.thread_global);
        memory.u8(main_thread + objects.kind) == Some(kind::THREAD)
            && global.is_some_and(|global| (1..256).contains(&global.wrapping_sub(main_thread)))
    })
}

fn reference(memory: &impl Memory, objects: &Objects, address: u64) -> Option<u64> {
    if objects.gc64 { memory.u64(address) } else { memory.u32(address).map(u64::from) }
}

/// The VM at one moment.
pub struct Snapshot {
    thread: u64,
    global: Bytes,
    cframe: u64,
    cframe_bytes: Bytes,
}

struct Bytes(Vec<u8>);

impl Bytes {
    fn copy(memory: &impl Memory, address: u64, length: usize) -> Option<Self> {
        let mut bytes = vec![0; length];
        memory.read(address, &mut bytes).map(|()| Self(bytes))
    }

    fn offsets(&self, step: usize) -> impl Iterator<Item = u64> {
        (0..self.0.len() as u64).step_by(step)
    }
}

impl Memory for Bytes {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        into.copy_from_slice(self.0.get(address as usize..)?.get(..into.len())?);
        Some(())
    }
}

impl Snapshot {
    /// `thread` must be running.
    pub fn take(memory: &impl Memory, objects: &Objects, thread: u64) -> Option<Self> {
        let global = reference(memory, objects, thread + objects.thread_global)?;
        let cframe = memory.u64(thread + objects.thread_cframe)? & !3;
        Some(Self {
            thread,
            global: Bytes::copy(memory, global, GLOBAL_BYTES)?,
            cframe,
            cframe_bytes: Bytes::copy(memory, cframe, cframe::PREVIOUS_WITHIN.end as usize)?,
        })
    }
}

/// What a probe saw.
pub struct Evidence {
    pub objects: Objects,
    /// In a C function that the main thread called.
    pub on_main: Snapshot,
    /// In a C function called by a coroutine, which the same Lua function resumed.
    pub in_coroutine: Snapshot,
    /// In a C function that the main thread called by way of C.
    pub nested: Snapshot,
    /// In the allocator, during a sweep.
    pub collecting: Snapshot,
    /// The allocator, and its data.
    pub allocator: (u64, u64),
    pub strings: Strings,
    pub interpreter: Range<u64>,
}

/// Measures the string in a thread's first slot, whose text is at `bytes`.
pub fn strings(
    memory: &impl Memory,
    objects: &Objects,
    thread: u64,
    (bytes, length): (u64, usize),
) -> Option<Strings> {
    let base = reference(memory, objects, thread + objects.thread_base)?;
    let string = reference(memory, objects, base)? & OBJECT_MASK;
    let header = bytes.checked_sub(string).filter(|&header| header <= 8 * SLOT)?;
    // Past the object's own header and hash; padding, which can hold anything, comes last.
    let length =
        (12..header).step_by(4).find(|at| memory.u32(string + at) == Some(length as u32))?;
    Some(Strings { header, length })
}

/// The layout but for traces, or the name of what could not be found.
pub fn layout(evidence: &Evidence) -> Result<Layout, &'static str> {
    let Evidence { objects, on_main, in_coroutine, nested, collecting, .. } = evidence;
    let global = &on_main.global;
    let allocator = only(
        global
            .offsets(8)
            .filter(|&at| global.u64(at).zip(global.u64(at + 8)) == Some(evidence.allocator)),
    )
    .ok_or("the allocator")?;
    let current_thread = only(global.offsets(objects.reference as usize).filter(|&at| {
        [on_main, in_coroutine].iter().all(|s| reference(&s.global, objects, at) == Some(s.thread))
    }))
    .ok_or("the running coroutine")?;
    // It follows closely, and is null outside traces. The walk of a trace will confirm it.
    let jit_base = (1..=2)
        .map(|step| current_thread + step * objects.reference)
        .find(|&at| reference(global, objects, at) == Some(0))
        .ok_or("the base of compiled code")?;
    let state = |snapshot: &Snapshot, at| snapshot.global.u32(at).map_or(u32::MAX, |state| !state);
    let vmstate = only(global.offsets(4).filter(|&at| {
        let c_state = state(on_main, at);
        c_state < 8 && state(in_coroutine, at) == c_state && state(collecting, at) == c_state + 1
    }))
    .ok_or("the VM's state")?;
    let saved = &nested.cframe_bytes;
    let cframe_previous = cframe::PREVIOUS_WITHIN
        .step_by(8)
        .find(|&at| saved.u64(at) == Some(on_main.cframe))
        .ok_or("the chain of C frames")?;
    let cframe_size = on_main.cframe.wrapping_sub(in_coroutine.cframe);
    if !cframe::SIZES.contains(&cframe_size) {
        return Err("the size of a C frame");
    }
    Ok(Layout {
        objects: *objects,
        strings: evidence.strings,
        global: Global {
            collector: allocator + 16,
            vmstate,
            current_thread,
            jit_base,
            c_state: state(on_main, vmstate),
            traces: None,
        },
        cframe_previous,
        cframe_size,
        interpreter: evidence.interpreter.clone(),
    })
}

/// Finds the array of traces, while trace `number` runs.
pub fn traces<M: Memory>(heap: Heap<M>, global: u64, number: u32) -> Option<u64> {
    let mut layout = heap.layout.clone();
    let first = layout.global.jit_base.next_multiple_of(8);
    only((first..GLOBAL_AND_COMPILER_BYTES).step_by(8).filter(|&offset| {
        layout.global.traces = Some(offset);
        let heap = Heap { memory: heap.memory, layout: &layout };
        heap.trace(global, number).is_some_and(|trace| {
            heap.is(trace.proto, kind::PROTO)
                && heap.proto(trace.proto).position(trace.start).is_some()
        })
    }))
}

/// Reads `jit_State` while `thread` records trace 1 and has inlined nothing. What takes a
/// finished trace is left for later.
pub fn compiler<M: Memory>(heap: Heap<M>, thread: u64, state: u64, step: u64) -> Option<Compiler> {
    let after_trace = heap.layout.objects.trace_code + 32;
    let thread_field = only(
        (after_trace..after_trace + 32)
            .step_by(8)
            .filter(|&at| heap.memory.u64(state + at) == Some(thread)),
    )?;
    let frame = thread_field + 32;
    let first_frame = heap.memory.u64(state + frame)?.checked_sub(state).filter(|&at| at < 4096)?;
    Some(Compiler {
        state: state.checked_sub(heap.global_of(thread)?)?,
        frame,
        first_frame,
        new_table: 0,
        new_key: 0,
        step,
        snapshots: Snapshots::Wide,
        parameters: None,
    })
}

fn only(mut candidates: impl Iterator<Item = u64>) -> Option<u64> {
    candidates.next().filter(|_| candidates.next().is_none())
}

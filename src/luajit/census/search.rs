//! Finds VMs by sight. Each begins with its main thread, which its global state follows.

use crate::luajit::Memory;
use crate::luajit::layout::{Objects, kind};

/// How far the global state can lie from the main thread.
const THREAD_BYTES: std::ops::RangeInclusive<u64> = 48..=160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub main_thread: u64,
    pub global: u64,
    pub gc64: bool,
}

/// The VMs whose main thread has its type among `bytes`, which are those at `start`.
pub fn find_in(memory: &impl Memory, start: u64, bytes: &[u8]) -> Vec<Place> {
    // The byte after the type makes a thread pass for a C function.
    let types = memchr::memmem::find_iter(bytes, &[kind::THREAD, 1]).map(|at| start + at as u64);
    let at = |address: u64, objects: Objects| {
        Place::at(memory, address.checked_sub(objects.kind)?, objects)
    };
    types
        .filter_map(|address| at(address, Objects::GC64).or_else(|| at(address, Objects::GC32)))
        .collect()
}

/// A call of Lua from C that is under way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    /// The address of the interpreter's frame.
    pub frame: u64,
    pub coroutine: u64,
    pub vm: Place,
}

/// The last call of each coroutine on a stack, of which `bytes` are those at `start`. The innermost
/// comes first. Its frame names the coroutine, which points back at it.
pub fn calls_on(memory: &impl Memory, start: u64, bytes: &[u8]) -> Vec<Call> {
    let stack = start..start + bytes.len() as u64;
    let words = bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
    let mut candidates: Vec<_> =
        words.flat_map(|word| [word, word & 0xffff_ffff, word >> 32]).collect();
    candidates.retain(|it| {
        it.is_multiple_of(8) && (1 << 16..1 << 48).contains(it) && !stack.contains(it)
    });
    candidates.sort_unstable();
    candidates.dedup();
    let place = |thread: u64, objects: Objects| {
        (memory.u8(thread + objects.kind)? == kind::THREAD).then_some(())?;
        let frame =
            memory.u64(thread + objects.thread_cframe).filter(|it| stack.contains(it))? & !3;
        let global =
            memory.u64(thread + objects.thread_global)? & u64::MAX >> (64 - 8 * objects.reference);
        Some(Call { frame, coroutine: thread, vm: Place::of_global(memory, global, objects)? })
    };
    let mut calls: Vec<_> = candidates
        .into_iter()
        .filter_map(|it| place(it, Objects::GC64).or_else(|| place(it, Objects::GC32)))
        .collect();
    calls.sort();
    calls
}

impl Place {
    pub fn of_global(memory: &impl Memory, global: u64, objects: Objects) -> Option<Self> {
        let mut places = THREAD_BYTES
            .step_by(8)
            .filter_map(|size| Self::at(memory, global.checked_sub(size)?, objects));
        places.find(|place| place.global == global)
    }

    pub fn at(memory: &impl Memory, main_thread: u64, objects: Objects) -> Option<Self> {
        const NEVER_COLLECTED: u8 = 0x60;
        const NEAR: u64 = 512;
        let reference =
            |at| if objects.gc64 { memory.u64(at) } else { memory.u32(at).map(u64::from) };
        main_thread.is_multiple_of(8).then_some(())?;
        let [marks, kind] = memory.array(main_thread + objects.kind - 1)?;
        (marks & NEVER_COLLECTED == NEVER_COLLECTED && kind == kind::THREAD).then_some(())?;
        let global = reference(main_thread + objects.thread_global)?;
        THREAD_BYTES.contains(&global.wrapping_sub(main_thread)).then_some(())?;
        let mut fields = (global..global + NEAR).step_by(objects.reference as usize);
        fields.any(|at| reference(at) == Some(main_thread)).then_some(Self {
            main_thread,
            global,
            gc64: objects.gc64,
        })
    }

    pub(super) fn objects(self) -> Objects {
        if self.gc64 { Objects::GC64 } else { Objects::GC32 }
    }
}

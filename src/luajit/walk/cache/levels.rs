//! The running coroutine's frames, kept from one allocation to the next.

use super::interner::Node;
use super::site::Site;
use crate::luajit::Memory;
use crate::luajit::heap::{Heap, SLOT};
use crate::luajit::link::{self, Caller, Cursor, Pc};
use crate::luajit::walk::MAX_DEPTH;
use crate::luajit::walk::dependency::{Dependency, holds};

/// The most words that one frame's link depends on.
const WORDS_A_LEVEL: usize = 4;

/// A frame of the running coroutine, since C last called it.
/// Its two addresses lie apart, or one wide load would wait for the two stores of a new level.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Level {
    pub base: u64,
    /// The stack below it.
    pub below: Node,
    /// How many dependencies it and the levels below it have.
    dependencies: u32,
    /// Where its caller is; 0 if that is not in Lua code. Odd if it may be in some other function.
    pub caller_pc: u64,
}

pub struct LuaStack {
    /// That of the stack which `levels` are in, or 0.
    pub address: u64,
    /// Where the coroutine goes on below its C frame, or 0.
    pub resumes_at: u64,
    /// These three never grow past their first capacity.
    pub levels: Vec<Level>,
    dependencies: Vec<Dependency>,
    new_levels: Vec<(u64, u64)>,
    /// How many of `levels` know the stack below them.
    pub named: usize,
}

impl LuaStack {
    pub fn new() -> Self {
        Self {
            address: 0,
            resumes_at: 0,
            levels: Vec::with_capacity(MAX_DEPTH),
            dependencies: Vec::with_capacity(MAX_DEPTH * WORDS_A_LEVEL),
            new_levels: Vec::with_capacity(MAX_DEPTH),
            named: 0,
        }
    }

    /// Keeps the levels that still hold, and adds those up to the frame at `top`.
    #[inline(always)]
    pub fn update<M: Memory, T: Memory>(&mut self, site: &Site<M, T>, top: u64) -> Option<()> {
        let (heap, objects) = (site.heap, &site.heap.layout.objects);
        let mut kept = &self.levels[..];
        while let [lower @ .., last] = kept
            && last.base > top
        {
            kept = lower;
        }
        let in_use = &self.dependencies[..kept.last().map_or(0, |last| last.dependencies as usize)];
        let sound = in_use.iter().take_while(|dependency| holds(site.trusted, dependency)).count();

        let floor = self.address + objects.frame_slots * SLOT;
        let mut base = top;
        self.new_levels.clear();
        loop {
            while let [lower @ .., last] = kept
                && (last.base > base || last.dependencies as usize > sound)
            {
                kept = lower;
            }
            if kept.last().is_some_and(|last| last.base == base) {
                break;
            }
            if base <= floor || kept.len() + self.new_levels.len() >= MAX_DEPTH {
                return None;
            }
            match link::follow(heap, base, link::at(heap, base)?)? {
                Caller::Lua(Cursor { base: below, pc }) => {
                    let pc = match pc {
                        Pc::Certain(pc) => pc,
                        Pc::Doubtful(pc) => pc | 1,
                    };
                    push(&mut self.new_levels, (base, pc));
                    base = below;
                }
                Caller::C(below) => {
                    push(&mut self.new_levels, (base, 0));
                    (kept, self.resumes_at) = (&[], if below == floor { 0 } else { below });
                    break;
                }
            }
        }
        self.dependencies.truncate(kept.last().map_or(0, |level| level.dependencies as usize));
        self.named = self.named.min(kept.len());
        self.levels.truncate(kept.len());
        // These words have just been read through the check.
        let heap = Heap { memory: site.trusted, layout: heap.layout };
        for &(base, caller_pc) in self.new_levels.iter().rev() {
            link::each_word(
                heap,
                base,
                #[inline(always)]
                |address, word| push(&mut self.dependencies, (address, word)),
            )?;
            let dependencies = self.dependencies.len() as u32;
            push(&mut self.levels, Level { base, caller_pc, below: 0, dependencies });
        }
        Some(())
    }
}

/// With no call that grows the list, the loops above keep their values in registers.
#[inline(always)]
fn push<T>(list: &mut Vec<T>, item: T) {
    assert!(list.len() < list.capacity());
    list.push(item);
}

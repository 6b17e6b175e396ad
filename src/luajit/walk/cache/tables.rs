//! What the cache remembers, in tables where a new entry takes the place of an old one.

use super::interner::Node;
use crate::luajit::Memory;
use crate::luajit::heap::{Callee, Heap};
use crate::luajit::walk::dependency::Dependency;

const STEP_BITS: u32 = 12;
/// One for each fiber that is running Lua, with luck.
pub const OUTER_STACK_BITS: u32 = 10;

/// What is remembered holds for one of these. It fits in one word with an address.
pub type Generation = u16;

/// The part of a stack that lies beyond one C frame.
#[derive(Clone, Default)]
pub struct OuterStack {
    pub cframe: u64,
    /// Where the same coroutine goes on, or 0.
    pub resumes_at: u64,
    pub dependencies: Vec<Dependency>,
    pub node: Node,
    pub generation: Generation,
    /// With Lua frames, it holds only for the era of their closures.
    pub has_lua: bool,
    pub era: u64,
}

/// From one stack to the next.
#[derive(Clone, Copy)]
pub struct Step {
    pub caller_pc: u64,
    /// 0 where `pc` tells which it is.
    pub function: u64,
    pub pc: u64,
    pub below: Node,
    pub generation: Generation,
}

/// A step's `pc` with its `generation`, its `caller_pc`, `function` and `below`, and where it leads, in
/// half a cache line. They are plain numbers, which are allocated as zeros, so that a table takes
/// memory only where it is used.
type Taken = (u64, u64, u64, Node, Node);

pub type Steps = [Taken; 1 << STEP_BITS];

impl Step {
    /// Where it leads, which `find` tells the first time.
    #[inline(always)]
    pub fn take(self, steps: &mut Steps, find: impl FnOnce() -> Option<Node>) -> Option<Node> {
        let Self { caller_pc, function, pc, below, generation } = self;
        let mixed = u64::from(below) ^ caller_pc << 7 ^ function << 17 ^ pc << 24;
        let known = &mut steps[hash(mixed, STEP_BITS)];
        let pc = pc << Generation::BITS | u64::from(generation);
        if (known.0, known.3, known.1, known.2) != (pc, below, caller_pc, function) {
            *known = (pc, caller_pc, function, below, find()?);
        }
        Some(known.4)
    }
}

pub fn table<T: Clone + Default, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().unwrap_or_else(|_| unreachable!())
}

#[inline(always)]
pub fn hash(word: u64, bits: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// What the frame at `base` runs. Its function object would not do: those come and go.
#[inline(always)]
pub fn callee<M: Memory>(heap: Heap<M>, base: u64) -> Option<Callee> {
    heap.callee(heap.frame_function(base)?)
}

#[inline(always)]
pub fn word(callee: Callee) -> u64 {
    match callee {
        Callee::Lua { proto: word } | Callee::C { address: word } => word,
        Callee::Builtin { number } => number.into(),
    }
}

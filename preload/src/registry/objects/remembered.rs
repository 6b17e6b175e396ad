//! The unwind rules that have been looked up, packed so that a frame costs one cache line.
//! Signal-safe.

use std::ops::Range;

use super::rules::PlainRule;
use ljprof_core::luajit::walk::NativeFrame;

const CALLER_SETS: usize = 128;
const LEAF_SETS: usize = 128;
/// The instructions in an aligned block of this many bytes share a set.
const LEAF_BLOCK: u64 = 128;

#[derive(Clone, Copy)]
pub enum Rule {
    Plain(PlainRule),
    Root,
    /// Neither a table nor the code tells.
    Lost,
}

/// Why an address can be on a stack as one to return to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Return {
    Call,
    /// The start of a function, which whoever made the stack has put at its bottom.
    Bottom,
}

/// What is known of a return address.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    pc: u64,
    pub rule: Option<Rule>,
    pub why: Option<Return>,
}

/// An interrupt can come at any instruction, so this holds for all that have the rule.
#[derive(Clone, Copy, Default)]
struct Leaf {
    start: u64,
    length: u32,
    rule: Option<Rule>,
}

/// The newest comes first.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Set<T, const WAYS: usize>([T; WAYS]);

impl<T: Copy, const WAYS: usize> Set<T, WAYS> {
    fn add(&mut self, entry: T) {
        self.0.copy_within(..WAYS - 1, 1);
        self.0[0] = entry;
    }
}

pub struct Remembered {
    callers: [Set<Caller, 2>; CALLER_SETS],
    leaves: [Set<Leaf, 4>; LEAF_SETS],
}

#[inline(always)]
fn hash(value: u64) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
}

impl Remembered {
    pub fn new() -> Self {
        Self { callers: [Set(Default::default()); _], leaves: [Set(Default::default()); _] }
    }

    #[cold]
    pub fn clear(&mut self) {
        self.callers.fill(Set(Default::default()));
        self.leaves.fill(Set(Default::default()));
    }

    #[inline(always)]
    pub fn caller(&self, pc: u64) -> Option<&Caller> {
        self.callers[hash(pc) % CALLER_SETS].0.iter().find(|caller| caller.pc == pc)
    }

    pub fn caller_mut(&mut self, pc: u64) -> &mut Caller {
        let set = &mut self.callers[hash(pc) % CALLER_SETS];
        let way = set.0.iter().position(|caller| caller.pc == pc).unwrap_or_else(|| {
            set.add(Caller { pc, ..Caller::default() });
            0
        });
        &mut set.0[way]
    }

    #[inline(always)]
    pub fn leaf(&self, pc: u64) -> Option<&Rule> {
        let set = &self.leaves[hash(pc / LEAF_BLOCK) % LEAF_SETS];
        set.0.iter().find(|leaf| pc.wrapping_sub(leaf.start) < leaf.length.into())?.rule.as_ref()
    }

    /// `code` holds `pc`.
    pub fn add_leaf(&mut self, pc: u64, code: Range<u64>, rule: Rule) {
        let length = (code.end - code.start).try_into().unwrap_or(u32::MAX);
        let leaf = Leaf { start: code.start, length, rule: Some(rule) };
        self.leaves[hash(pc / LEAF_BLOCK) % LEAF_SETS].add(leaf);
    }
}

// Two to a cache line on x86-64, which has six such registers.
const _: () = assert!(size_of::<(Caller, Leaf)>() <= 2 * (8 + 4 * NativeFrame::PRESERVED.len()));

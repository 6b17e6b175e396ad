//! Tells closures apart where their names can differ: that of a C function, and that of the Lua
//! function that C has called. A step for one of those is keyed by the function object.

use super::miss::OnMiss;
use super::tables::{hash, word};
use crate::luajit::Memory;
use crate::luajit::heap::{Callee, Heap};
use crate::luajit::walk::cframe::CFrame;

const VERDICT_BITS: u32 = 6;
const ERA: u64 = 1 << 48;

pub struct Closures {
    /// Goes above an object's address, which can be another's after a collection.
    pub era: u64,
    /// The first frame's function, and the word for it.
    first: (u64, u64),
    /// Prototypes, and whether their closures all get one name. Most that come and go do.
    verdicts: [(u64, bool); 1 << VERDICT_BITS],
}

impl Closures {
    pub fn new() -> Self {
        Self { era: ERA, first: (0, 0), verdicts: [(0, false); _] }
    }

    /// False when the eras have come round, so that no step can be kept.
    pub fn start_era(&mut self) -> bool {
        let next = self.era.checked_add(ERA);
        match next {
            Some(era) => self.era = era,
            None => *self = Self::new(),
        }
        next.is_some()
    }

    /// The word for the first frame, as of `update_first`.
    #[inline(always)]
    pub fn first(&self) -> u64 {
        self.first.1
    }

    /// Takes the first frame's function, and tells whether the word for it has changed.
    #[inline(always)]
    pub fn update_first<M: Memory>(
        &mut self,
        cframe: &CFrame<M>,
        (base, function): (u64, u64),
        on_miss: &mut impl OnMiss<M>,
    ) -> Option<bool> {
        let object = function | self.era;
        if self.first.0 == object {
            return Some(false);
        }
        let word = match cframe.heap.callee(function)? {
            Callee::Lua { proto } => {
                let verdict = &mut self.verdicts[hash(proto, VERDICT_BITS)];
                if verdict.0 != proto | self.era {
                    *verdict = (proto | self.era, on_miss.names_closures_alike(cframe, base)?);
                }
                if verdict.1 { proto } else { object }
            }
            _ => self.word(cframe.heap, base)?,
        };
        Some(std::mem::replace(&mut self.first, (object, word)).1 != word)
    }

    /// For any other frame.
    #[inline(always)]
    pub fn word<M: Memory>(&self, heap: Heap<M>, base: u64) -> Option<u64> {
        let function = heap.frame_function(base)?;
        Some(match heap.callee(function)? {
            Callee::C { .. } if heap.has_upvalues(function)? => function | self.era,
            callee => word(callee),
        })
    }
}

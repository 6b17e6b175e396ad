//! The blocks of one VM that a recording holds live, for its next file to carry over.

use ljprof_core::blocks::BlockMap;
use ljprof_core::event::{Block, StackId};
use ljprof_core::stacks::Renumbering;

use super::cycles::Milestone;

#[derive(Default)]
pub struct Blocks {
    live: BlockMap<Live>,
    marks: u32,
    /// How many of the marks have been followed by their sweep.
    swept: u32,
}

#[derive(Clone, Copy)]
struct Live {
    size: u64,
    stack: StackId,
    marks_before: u32,
}

impl Blocks {
    #[inline]
    pub fn insert(&mut self, block: Block, stack: StackId) {
        self.live.insert(block.address, Live { size: block.size, stack, marks_before: self.marks });
    }

    /// Whether it was live.
    #[inline]
    pub fn remove(&mut self, block: Block) -> bool {
        self.live.remove(block.address).is_some()
    }

    pub fn pass(&mut self, milestone: Milestone) {
        match milestone {
            Milestone::Marked => self.marks += 1,
            Milestone::Swept => self.swept = self.marks,
        }
    }

    /// Each block, its stack, and whether it has survived a collection.
    pub fn iter(&self) -> impl Iterator<Item = (Block, StackId, bool)> {
        let live = self.live.iter();
        live.map(|(address, live)| {
            (Block { address, size: live.size }, live.stack, live.marks_before < self.swept)
        })
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.live.values_mut().for_each(|live| live.stack = renumbering.stack(live.stack));
    }
}

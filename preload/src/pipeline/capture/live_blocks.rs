//! The blocks that a recording holds live, for its next file to carry over.

use ljprof_core::blocks::BlockMap;
use ljprof_core::event::{Block, StackId, VmId};
use ljprof_core::generations::{Generation, Generations};
use ljprof_core::stacks::Renumbering;
use rustc_hash::FxHashMap;

use crate::pipeline::gc_cycles::Milestone;
use crate::pipeline::records::Record;

const SIZE_BITS: u32 = 56;

/// Events come in long runs of one VM, so that one's blocks are kept at hand.
#[derive(Default)]
pub struct BlocksByVm {
    current: Option<VmId>,
    at_hand: Blocks,
    others: FxHashMap<VmId, Blocks>,
}

impl BlocksByVm {
    #[inline(always)]
    pub fn of(&mut self, vm: VmId) -> &mut Blocks {
        if self.current != Some(vm) {
            self.turn_to(vm);
        }
        &mut self.at_hand
    }

    #[cold]
    fn turn_to(&mut self, vm: VmId) {
        let last =
            std::mem::replace(&mut self.at_hand, self.others.remove(&vm).unwrap_or_default());
        self.others.extend(self.current.replace(vm).map(|last_vm| (last_vm, last)));
    }

    pub fn forget(&mut self, vm: VmId) {
        *self.of(vm) = Blocks::default();
        self.current = None;
    }

    pub fn each(&mut self) -> impl Iterator<Item = (VmId, &mut Blocks)> {
        let others = self.others.iter_mut().map(|(&vm, blocks)| (vm, blocks));
        others.chain(self.current.map(|vm| (vm, &mut self.at_hand)))
    }
}

#[derive(Default)]
pub struct Blocks {
    live: BlockMap<Live>,
    generations: Generations,
}

#[derive(Clone, Copy)]
struct Live {
    /// With its doublings above `SIZE_BITS`, since there can be millions of these.
    size: u64,
    stack: StackId,
    generation: Generation,
}

impl Blocks {
    #[inline(always)]
    pub fn insert(&mut self, block: Block, stack: StackId, doublings: u8) {
        let (size, generation) =
            (block.size | u64::from(doublings) << SIZE_BITS, self.generations.current());
        self.live.insert(block.address, Live { size, stack, generation });
    }

    /// Whether it was live.
    #[inline(always)]
    pub fn remove(&mut self, block: Block) -> bool {
        self.live.remove(block.address).is_some()
    }

    #[inline(never)]
    pub fn follow(&mut self, records: &[Record]) {
        for &record in records {
            match record {
                Record::Alloc { stack, block, .. } => self.insert(block, stack, 0),
                Record::Realloc { stack, old, new, .. } => {
                    self.remove(old);
                    self.insert(new, stack, 0);
                }
                Record::Free { block, .. } => _ = self.remove(block),
                _ => {}
            }
        }
    }

    pub fn pass(&mut self, milestone: Milestone) {
        match milestone {
            Milestone::Marked => self.generations.marked(),
            Milestone::Swept => self.generations.swept(),
        }
    }

    /// Each block, its stack, the doublings of its interval, and whether it has survived a collection.
    pub fn iter(&self) -> impl Iterator<Item = (Block, StackId, u8, bool)> {
        let live = self.live.iter();
        live.map(|(address, live)| {
            (
                Block { address, size: live.size % (1 << SIZE_BITS) },
                live.stack,
                (live.size >> SIZE_BITS) as u8,
                self.generations.has_survived(live.generation),
            )
        })
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.live.values_mut().for_each(|live| live.stack = renumbering.stack(live.stack));
    }
}

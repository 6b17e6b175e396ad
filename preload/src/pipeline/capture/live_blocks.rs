//! The blocks that a recording holds live, for its next file to carry over.

use ljprof_core::blocks::BlockMap;
use ljprof_core::event::{Block, StackId, VmId};
use ljprof_core::generations::{Generation, Generations};
use ljprof_core::stacks::Renumbering;
use rustc_hash::FxHashMap;

use crate::pipeline::gc_cycles::Milestone;
use crate::pipeline::records::Record;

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
    /// When every allocation is recorded, neighbours come and go together.
    live: BlockMap<Live>,
    /// Samples lie too far apart for that map's pages. Each has the doublings of its interval.
    sampled: FxHashMap<u64, (Live, u8)>,
    generations: Generations,
}

#[derive(Clone, Copy)]
struct Live {
    size: u64,
    stack: StackId,
    generation: Generation,
}

impl Blocks {
    pub fn insert_sampled(&mut self, block: Block, stack: StackId, doublings: u8) {
        let live = Live { size: block.size, stack, generation: self.generations.current() };
        self.sampled.insert(block.address, (live, doublings));
    }

    /// Whether it was live.
    pub fn remove_sampled(&mut self, block: Block) -> bool {
        self.sampled.remove(&block.address).is_some()
    }

    #[inline(always)]
    fn insert(&mut self, block: Block, stack: StackId) {
        let generation = self.generations.current();
        self.live.insert(block.address, Live { size: block.size, stack, generation });
    }

    #[inline(always)]
    fn remove(&mut self, block: Block) {
        self.live.remove(block.address);
    }

    #[inline(never)]
    pub fn follow(&mut self, records: &[Record]) {
        for &record in records {
            match record {
                Record::Alloc { stack, block, .. } => self.insert(block, stack),
                Record::Realloc { stack, old, new, .. } => {
                    self.remove(old);
                    self.insert(new, stack);
                }
                Record::Free { block, .. } => self.remove(block),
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

    /// Each block, its stack, its doublings, and whether it has survived a collection.
    pub fn iter(&self) -> impl Iterator<Item = (Block, StackId, u8, bool)> {
        let all = self.live.iter().map(|(address, live)| (address, (live, 0)));
        let sampled = self.sampled.iter().map(|(&address, &sample)| (address, sample));
        all.chain(sampled).map(|(address, (live, doublings))| {
            (
                Block { address, size: live.size },
                live.stack,
                doublings,
                self.generations.has_survived(live.generation),
            )
        })
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        let sampled = self.sampled.values_mut().map(|(live, _)| live);
        self.live
            .values_mut()
            .chain(sampled)
            .for_each(|live| live.stack = renumbering.stack(live.stack));
    }
}

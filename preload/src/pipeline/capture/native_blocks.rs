//! Makes the events of the heaps outside Lua's, and holds their live blocks for the next file.

use std::collections::BTreeMap;

use ljprof_core::event::{Event, HeapKind, StackId};
use ljprof_core::stacks::{Renumbering, Stacks};

use super::thinning::{BlockThinning, own_interval};
use crate::pipeline::recording::{NativeCall, Output};

/// A time for each event would double the file.
const GRAIN_NANOS: u64 = 100_000;

#[derive(Default)]
pub struct NativeBlocks {
    /// By id.
    live: BTreeMap<u64, Live>,
    thinning: BlockThinning,
}

#[derive(Clone, Copy)]
struct Live {
    heap: HeapKind,
    size: u64,
    stack: StackId,
    doublings: u8,
}

impl Live {
    fn write(self, id: u64, is_carried: bool, output: &mut Output, stacks: &Stacks) {
        let Self { heap, size, stack, doublings } = self;
        output.memory(stack, stacks, |stack| Event::NativeBlock {
            heap,
            id,
            size,
            stack,
            doublings,
            is_carried,
        });
    }
}

fn set_clock(output: &mut Output, time: u64) {
    if !output.is_congested() {
        output.file.set_clock(time - time % GRAIN_NANOS);
        output.touch();
    }
}

impl NativeBlocks {
    pub fn record(&mut self, output: &mut Output, call: NativeCall, stacks: &Stacks) {
        match (call, output.terms.native()) {
            (NativeCall::Made(block), Some(own)) => {
                let (own, doublings) = own_interval(output, own, block.interval);
                if own.bytes() == 0 || self.thinning.keeps(block.size, own, block.interval) {
                    let live =
                        Live { heap: block.heap, size: block.size, stack: block.stack, doublings };
                    self.live.insert(block.id, live);
                    set_clock(output, block.time);
                    live.write(block.id, false, output, stacks);
                }
            }
            (NativeCall::Freed(free), _) => {
                if let Some(Live { heap, .. }) = self.live.remove(&free.block) {
                    set_clock(output, free.time);
                    output.memory(StackId::EMPTY, stacks, |_| Event::NativeFree {
                        heap,
                        id: free.block,
                    });
                }
            }
            _ => {}
        }
    }

    pub fn carry_over(&self, output: &mut Output, stacks: &Stacks) {
        self.live.iter().for_each(|(&id, live)| live.write(id, true, output, stacks));
    }

    pub fn renumber(&mut self, renumbering: &mut Renumbering) {
        self.live.values_mut().for_each(|live| live.stack = renumbering.stack(live.stack));
    }
}

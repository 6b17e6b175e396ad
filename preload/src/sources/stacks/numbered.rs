//! Numbers the stacks that have been sent, so that one word sends them again. Allocates.

use ljprof_core::event::Role;
use ljprof_core::luajit::walk::RawFrame;
use ljprof_core::luajit::walk::cache::{Interner, Node};
use rustc_hash::FxHashMap;

use super::describe::{self, Key};
use super::sender::{self, StackSender};
use super::view::View;
use crate::registry::context::InAllocator;

/// With more nodes than this, the numbering starts again.
const NODES: usize = 50_000;

#[derive(Default)]
pub struct NumberedStacks {
    /// By parent and leaf.
    nodes: FxHashMap<(Node, Key, (Role, u32)), Node>,
    /// The sender's generation that they hold for.
    generation: u64,
}

struct Numbering<'a, 'v> {
    stacks: &'a mut NumberedStacks,
    sender: &'a mut StackSender,
    view: &'a View<'v>,
    generation: u64,
}

impl NumberedStacks {
    /// Gives the generation that its numbers hold for too.
    pub fn interner<'a, 'v>(
        &'a mut self,
        sender: &'a mut StackSender,
        view: &'a View<'v>,
        _: InAllocator,
    ) -> (impl Interner, u64) {
        if self.nodes.len() > NODES && self.generation == sender.records.generation() {
            sender.records.start_generation();
        }
        let generation = sender.refresh();
        view.running_vm().inspect(|&vm| sender.watch.include(vm));
        (Numbering { stacks: self, sender, view, generation }, generation)
    }
}

impl Interner for Numbering<'_, '_> {
    fn extend(
        &mut self,
        mut parent: Node,
        mut caller: Option<RawFrame>,
        frames: &[RawFrame],
    ) -> Node {
        let (view, nodes) = (self.view, &mut self.stacks.nodes);
        if std::mem::replace(&mut self.stacks.generation, self.generation) != self.generation {
            nodes.clear();
            self.sender.forget_nodes();
        }
        for &frame in frames.iter().rev() {
            let named = self.sender.named(view, frame);
            let key = (
                parent,
                describe::narrow_key(view, frame, named.1, caller),
                sender::place(view, frame),
            );
            let next = nodes.len() as Node + 1;
            parent = *nodes.entry(key).or_insert_with(|| {
                self.sender.add_node(view, (parent, next), named, caller);
                next
            });
            caller = Some(frame);
        }
        parent
    }

    fn names_closures_alike(&mut self, frame: RawFrame) -> bool {
        self.sender.searches.names_closures_alike(self.view, frame)
    }
}

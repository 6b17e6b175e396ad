//! How the cache refers to a stack.

use crate::luajit::walk::RawFrame;

/// A stack, as an [`Interner`] numbers it.
pub type Node = u32;

pub trait Interner {
    /// The stack made of `frames`, which are leaf first, above `parent`, whose leaf is `caller`.
    fn extend(&mut self, parent: Node, caller: Option<RawFrame>, frames: &[RawFrame]) -> Node;

    /// Whether all closures of the code of `frame`, which C has called, would get one name.
    fn names_closures_alike(&mut self, _frame: RawFrame) -> bool {
        false
    }
}

//! Who holds a snapshot's objects. Each belongs to its dominator: the last object that every path to
//! it passes through. Paths of references become the profile's stacks.

mod dominators;
mod graph;
mod paths;
mod routes;
mod sums;
mod trie;

pub use self::graph::Graph;
pub(super) use self::sums::Pending;
pub use self::sums::{Amount, Holder, Holdings};

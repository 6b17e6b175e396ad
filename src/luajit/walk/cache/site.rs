//! What the cache is asked.

use crate::luajit::heap::Heap;
use crate::luajit::walk::VmSlot;

/// How much of a stack is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Root,
    /// The innermost frame, and its caller if it is a builtin's, under `[truncated]`.
    Leaf,
}

/// The innermost frame.
#[derive(Clone, Copy)]
pub struct Top {
    pub base: u64,
    /// In a trace, a return address.
    pub pc: u64,
    pub trace: Option<u32>,
}

/// The VM that is calling its allocator.
pub struct Site<'a, M, T> {
    /// Through memory that is checked, for whatever a frame points to.
    pub heap: Heap<'a, M>,
    /// For the VM's own state, and for dependencies, each of which proves the next readable.
    pub trusted: &'a T,
    pub vm: VmSlot,
    pub global: u64,
    pub sp: u64,
}

//! The state of one walk.

use arrayvec::ArrayVec;

use super::dependency::Dependency;
use super::frame::{Frames, MAX_DEPTH, RawFrame};
use super::machine::Machine;
use crate::luajit::arch::NativeFrame;

pub(super) struct Walker<'a, M> {
    pub machine: &'a M,
    pub frames: &'a mut Frames,
    pub natives: bool,
    /// The most frames to take.
    pub depth: usize,
    pub is_truncated: bool,
    /// Whether to fail where the interpreter's place cannot be proved.
    pub is_strict: bool,
    /// As for `Start::Waiting`.
    pub is_waiting: bool,
    /// How many frames reach down to one that may be landing an exception.
    pub landing: Option<usize>,
    /// The interrupted frame that may be to blame for a failure, and how many frames came before.
    pub unsettled: Option<(NativeFrame, usize)>,
    /// For each coroutine that goes on below a C frame, the base at which it does.
    pub suspended: ArrayVec<(u64, u64), 16>,
    /// If wanted, the words that the walk depends on.
    pub dependencies: Option<&'a mut Vec<Dependency>>,
    /// How many of them come before the callers of the last C frame.
    pub needed_dependencies: usize,
}

impl<'a, M: Machine> Walker<'a, M> {
    pub fn new(machine: &'a M, frames: &'a mut Frames, natives: bool) -> Self {
        Self {
            machine,
            frames,
            natives,
            depth: MAX_DEPTH,
            is_truncated: false,
            is_strict: false,
            is_waiting: false,
            unsettled: None,
            landing: None,
            suspended: ArrayVec::new(),
            dependencies: None,
            needed_dependencies: 0,
        }
    }

    #[inline(always)]
    pub fn depend_on(&mut self, address: u64) {
        if let Some(dependencies) = &mut self.dependencies {
            dependencies.extend(self.machine.u64(address).map(|word| (address, word)));
        }
    }

    #[inline(always)]
    pub fn push(&mut self, frame: RawFrame) -> Option<()> {
        self.is_truncated |= self.frames.len() >= self.depth;
        (!self.is_truncated).then(|| self.frames.push(frame))
    }
}

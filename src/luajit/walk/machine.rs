//! What a walk needs from the process around it.

use super::frame::{RawFrame, VmSlot};
use crate::luajit::Memory;
use crate::luajit::arch::Registers;
use crate::luajit::heap::Trace;
use crate::luajit::layout::Layout;

/// Where a walk starts.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// At any instruction. The interpreter keeps its frame in `vm_base` and its place in `vm_pc`.
    Interrupted { registers: Registers, vm_base: u64, vm_pc: u64 },
    /// In a call from the VM or its API, before which the VM has saved its place.
    /// `cframe` is that of the coroutine that the VM believes to be running, or 0.
    Called { registers: Registers, cframe: u64 },
}

pub enum Code {
    Interpreter,
    Native,
    /// The profiler's own, which is unwound and not shown.
    Profiler,
    /// In no loaded object: a trace, or another compiler's work.
    Generated,
}

pub enum Step {
    Caller(Registers),
    Root,
    Lost,
}

/// The process around the VMs.
pub trait Machine: Memory {
    /// Every LuaJIT in the process.
    fn layouts(&self) -> impl Iterator<Item = &Layout>;
    fn vm(&self, global: u64, layout: &Layout) -> Option<VmSlot>;
    /// Warns that the reads to come are guesses.
    fn expect_wild_pointers(&self);
    fn code(&self, address: u64) -> Code;
    /// Unwinds one native frame, in which `address` is the instruction to look up.
    fn step(&self, registers: Registers, address: u64) -> Step;
    /// The trace whose machine code holds `address`.
    fn trace_at(&self, vm: VmSlot, address: u64) -> Option<u32>;
    /// The frames that `trace` runs at `address`, leaf first, down to the one at its base.
    fn inlined(
        &self,
        vm: VmSlot,
        trace: &Trace,
        address: u64,
    ) -> Option<impl Iterator<Item = RawFrame>>;
}
